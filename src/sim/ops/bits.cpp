// Logic, shifts and bit fields.
#include "sim/ops/lanewise.h"

#include <algorithm>
#include <functional>

namespace sylvite::sim {

namespace {

Value low_mask(Value bits) {
  return bits >= 64 ? ~Value{0} : (Value{1} << bits) - 1;
}

template <class Operation>
Step combine_predicates(Warp &warp, const Instruction &instruction, Mask active) {
  const Mask result = Operation{}(warp.predicate(instruction.operands[1]), warp.predicate(instruction.operands[2]));
  warp.set_predicate(instruction.operands[0], active, result);
  return Step::Next;
}

/// `not` is an exclusive or with all ones.
template <class Operation>
Handler decode_logic(Decoder &decoder) {
  const bool is_not = decoder.opcode == "not";
  const Type type = uniform_operands(decoder, "pred b16 b32 b64", is_not ? 1 : 2);
  if (is_not) {
    decoder.constant_source(~Value{0});
  }
  if (type == predicate_type) {
    return combine_predicates<Operation>;
  }
  return lanewise([](const Instruction &, Value a, Value b) { return Operation{}(a, b); });
}

Value shift_right(Type type, Value a, Value amount) {
  if (type.is_signed()) {
    return static_cast<int64_t>(type.extend(a)) >> std::min<Value>(amount, 63);
  }
  return amount >= 64 ? 0 : type.extend(a) >> amount;
}

/// The 32-bit forms of bfe and bfi look at the low byte of a position or length only.
Value field_bound(const Instruction &instruction, Value bound) {
  return instruction.type.bits == 32 ? bound % 256 : b32.truncate(bound);
}

Value extract_field(Type type, Value a, Value position, Value length) {
  const Value field = shift_right(type, a, position);
  if (length == 0 || length >= 64) {
    return length == 0 ? 0 : field;
  }
  return Type{type.kind, static_cast<uint8_t>(length)}.extend(field);
}

Value permute_bytes(Value a, Value b, Value selectors) {
  const Value bytes = b << 32 | b32.truncate(a);
  Value result = 0;
  for (int i = 0; i < 4; i++) {
    const Value selector = selectors >> (4 * i), byte = bytes >> (selector % 8 * 8) & 0xff;
    const bool spreads_sign = (selector & 8) != 0;
    result |= (spreads_sign ? byte / 128 * 0xff : byte) << (8 * i);
  }
  return result;
}

Handler decode_permute(Decoder &decoder) {
  static constexpr uint16_t selectors[][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                              {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                              {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
  decoder.instruction.variant = decoder.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}) + 1;
  uniform_operands(decoder, "b32", 3);
  return lanewise([](const Instruction &i, Value a, Value b, Value c) {
    return permute_bytes(a, b, i.variant == 0 ? c : selectors[i.variant - 1][c % 4]);
  });
}

/// The amount of shf, bmsk and szext: modulo 32, or at most 32.
Value limited(const Instruction &instruction, Value amount) {
  return instruction.has(Saturate) ? std::min<Value>(b32.truncate(amount), 32) : amount % 32;
}

Handler decode_with_limited_amount(Decoder &decoder) {
  decoder.instruction.set_if(decoder.require_any({"wrap", "clamp"}) == 1, Saturate);
  if (decoder.opcode == "bmsk") {
    uniform_operands(decoder, "b32", 2);
    return lanewise([](const Instruction &i, Value a, Value b) { return low_mask(limited(i, b)) << limited(i, a); });
  }
  if (decoder.opcode == "szext") {
    uniform_operands(decoder, "u32 s32", 2);
    return lanewise([](const Instruction &i, Value a, Value b) { return extract_field(i.type, a, 0, limited(i, b)); });
  }
  decoder.instruction.variant = decoder.require_any({"l", "r"});
  uniform_operands(decoder, "b32", 3);
  return lanewise([](const Instruction &i, Value low, Value high, Value amount) {
    return (high << 32 | b32.truncate(low)) >> (i.variant == 0 ? 32 - limited(i, amount) : limited(i, amount));
  });
}

Handler decode_count(Decoder &decoder) {
  const bool finds = decoder.opcode == "bfind";
  decoder.instruction.variant = finds && decoder.take("shiftamt");
  const Type type = decoder.instruction.type = decoder.take_type(finds ? "u32 u64 s32 s64" : "b32 b64");
  decoder.result(b32);
  decoder.source(type);
  if (decoder.opcode == "popc") {
    return lanewise([](const Instruction &i, Value a) -> Value { return std::popcount(i.type.truncate(a)); });
  }
  if (decoder.opcode == "clz") {
    return lanewise(
        [](const Instruction &i, Value a) -> Value { return i.type.bits - std::bit_width(i.type.truncate(a)); });
  }
  return lanewise([](const Instruction &i, Value a) -> Value {
    const Value width = std::bit_width(i.type.truncate(i.type.less(a, 0) ? ~a : a));
    return width != 0 && i.variant != 0 ? i.type.bits - width : width - 1;
  });
}

} // namespace

Handler decode_bits(Decoder &decoder) {
  const std::string_view opcode = decoder.opcode;
  if (opcode == "and") {
    return decode_logic<std::bit_and<>>(decoder);
  }
  if (opcode == "or") {
    return decode_logic<std::bit_or<>>(decoder);
  }
  if (opcode == "xor" || opcode == "not") {
    return decode_logic<std::bit_xor<>>(decoder);
  }
  if (opcode == "cnot") {
    uniform_operands(decoder, "b16 b32 b64", 1);
    return lanewise([](const Instruction &i, Value a) -> Value { return i.type.truncate(a) == 0; });
  }
  if (opcode == "shl") {
    uniform_operands(decoder, "b16 b32 b64", 1);
    decoder.source(b32);
    return lanewise([](const Instruction &, Value a, Value b) { return b32.truncate(b) >= 64 ? 0 : a << b % 64; });
  }
  if (opcode == "shr") {
    uniform_operands(decoder, "b16 b32 b64 u16 u32 u64 s16 s32 s64", 1);
    decoder.source(b32);
    return lanewise([](const Instruction &i, Value a, Value b) { return shift_right(i.type, a, b32.truncate(b)); });
  }
  if (opcode == "shf" || opcode == "bmsk" || opcode == "szext") {
    return decode_with_limited_amount(decoder);
  }
  if (opcode == "bfe") {
    uniform_operands(decoder, "u32 u64 s32 s64", 1);
    decoder.sources(b32, 2);
    return lanewise([](const Instruction &i, Value a, Value position, Value length) {
      return extract_field(i.type, a, field_bound(i, position), field_bound(i, length));
    });
  }
  if (opcode == "bfi") {
    uniform_operands(decoder, "b32 b64", 2);
    decoder.sources(b32, 2);
    return lanewise([](const Instruction &i, Value field, Value base, Value position, Value length) {
      const Value mask = field_bound(i, position) >= 64 ? 0 : low_mask(field_bound(i, length)) << position % 64;
      return (base & ~mask) | (field << position % 64 & mask);
    });
  }
  if (opcode == "prmt") {
    return decode_permute(decoder);
  }
  if (opcode == "lop3") {
    uniform_operands(decoder, "b32", 4);
    return lanewise([](const Instruction &, Value a, Value b, Value c, Value table) {
      Value result = 0;
      for (const int row : LanesOf(table % 256)) {
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
      }
      return result;
    });
  }
  if (opcode == "popc" || opcode == "clz" || opcode == "bfind") {
    return decode_count(decoder);
  }
  if (opcode == "brev") {
    uniform_operands(decoder, "b32 b64", 1);
    return lanewise([](const Instruction &i, Value a) {
      Value reversed = 0;
      for (int bit = 0; bit < i.type.bits; bit++) {
        reversed = reversed << 1 | (a >> bit & 1);
      }
      return reversed;
    });
  }
  return nullptr;
}

} // namespace sylvite::sim
