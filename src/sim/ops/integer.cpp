// Integer arithmetic. It is done in 64 bits at any width, since the bits above a type's do not matter.
#include "sim/device_memory.h"
#include "sim/ops/lanewise.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

enum : uint32_t { CarryIn = FirstPrivateFlag, CarryOut = CarryIn << 1, High = CarryIn << 2 };
enum CarryOperation : uint32_t { AddWithCarry, SubtractWithBorrow, MultiplyAddWithCarry };

constexpr std::string_view packable_types = "u16 u32 u64 s16 s32 s64 u16x2 s16x2";

Wide widen(Type type, Value a) {
  return type.is_signed() ? Wide{static_cast<int64_t>(type.extend(a))} : type.extend(a);
}

Value high_product(Type type, Value a, Value b) {
  return static_cast<UnsignedWide>(widen(type, a)) * static_cast<UnsignedWide>(widen(type, b)) >> type.bits;
}

Value saturate_s32(Wide value) {
  return static_cast<Value>(std::clamp<Wide>(value, INT32_MIN, INT32_MAX));
}

/// Applies a binary operation to both halves of a packed type, or to the whole of another.
template <class Operation>
Handler maybe_packed(Type type, Operation operation) {
  if (type.count == 1) {
    return lanewise(operation);
  }
  return lanewise([](const Instruction &i, Value a, Value b) {
    return (Operation{}(i, a, b) & 0xffff) | Operation{}(i, a >> 16, b >> 16) << 16;
  });
}

Step run_with_carry(Warp &warp, const Instruction &instruction, Mask active) {
  const Type type = instruction.type;
  for (const int lane : LanesOf(active)) {
    Value a = warp.operand(instruction, 1)[lane], b = warp.operand(instruction, 2)[lane];
    if (instruction.variant == MultiplyAddWithCarry) {
      a = instruction.has(High) ? high_product(type, a, b) : a * b;
      b = warp.operand(instruction, 3)[lane];
    }
    const Wide addend = Wide{type.truncate(b)} + (instruction.has(CarryIn) && has_lane(warp.carry, lane));
    const Wide sum = type.truncate(a) + (instruction.variant == SubtractWithBorrow ? -addend : addend);
    warp.operand(instruction, 0)[lane] = static_cast<Value>(sum);
    if (instruction.has(CarryOut)) {
      warp.carry = (warp.carry & ~lane_bit(lane)) | (sum >> type.bits != 0 ? lane_bit(lane) : 0);
    }
  }
  return Step::Next;
}

Handler decode_with_carry(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  const std::string_view base = decoder.opcode.substr(0, 3);
  instruction.variant = base == "add" ? AddWithCarry : base == "sub" ? SubtractWithBorrow : MultiplyAddWithCarry;
  instruction.set_if(decoder.opcode.ends_with('c'), CarryIn);
  decoder.take_flag("cc", CarryOut);
  if (instruction.variant == MultiplyAddWithCarry && decoder.require_any({"lo", "hi"}) == 1) {
    instruction.flags |= High;
  }
  uniform_operands(decoder, "u32 s32 u64 s64", instruction.variant == MultiplyAddWithCarry ? 3 : 2);
  return run_with_carry;
}

Handler decode_add_or_subtract(Decoder &decoder) {
  const bool adds = decoder.opcode == "add";
  if (decoder.take("sat")) {
    uniform_operands(decoder, "s32", 2);
    return adds ? lanewise(
                      [](const Instruction &, Value a, Value b) { return saturate_s32(widen(s32, a) + widen(s32, b)); })
                : lanewise([](const Instruction &, Value a, Value b) {
                    return saturate_s32(widen(s32, a) - widen(s32, b));
                  });
  }
  const Type type = uniform_operands(decoder, adds ? packable_types : integer_types, 2);
  if (adds) {
    return maybe_packed(type, [](const Instruction &, Value a, Value b) { return a + b; });
  }
  return lanewise([](const Instruction &, Value a, Value b) { return a - b; });
}

/// A multiplication is a multiply-add of zero.
Handler decode_multiply(Decoder &decoder) {
  enum { Low, HighHalf, Widening };
  const bool is_24_bit = decoder.opcode.ends_with("24");
  const int mode = is_24_bit ? decoder.require_any({"lo", "hi"}) : decoder.require_any({"lo", "hi", "wide"});
  uniform_operands(decoder, is_24_bit ? "u32 s32" : mode == Widening ? "u16 u32 s16 s32" : integer_types, 2);
  if (decoder.opcode.starts_with("mad")) {
    decoder.source(decoder.instruction.type);
  } else {
    decoder.constant_source(0);
  }
  if (is_24_bit) {
    decoder.instruction.type.bits = 24;
    decoder.instruction.variant = mode == Low ? 0 : 16;
    return lanewise([](const Instruction &i, Value a, Value b, Value c) {
      return (i.type.extend(a) * i.type.extend(b) >> i.variant) + c;
    });
  }
  if (mode == Low) {
    return lanewise([](const Instruction &, Value a, Value b, Value c) { return a * b + c; });
  }
  if (mode == HighHalf) {
    return lanewise([](const Instruction &i, Value a, Value b, Value c) { return high_product(i.type, a, b) + c; });
  }
  return lanewise(
      [](const Instruction &i, Value a, Value b, Value c) { return i.type.extend(a) * i.type.extend(b) + c; });
}

/// Division by zero gives an unspecified value.
Value divide(Type type, Value a, Value b, bool wants_remainder) {
  a = type.extend(a);
  b = type.extend(b);
  if (b == 0) {
    return poison;
  }
  Value quotient = -a;
  if (!type.is_signed()) {
    quotient = a / b;
  } else if (static_cast<int64_t>(b) != -1) {
    quotient = static_cast<int64_t>(a) / static_cast<int64_t>(b);
  }
  return wants_remainder ? a - quotient * b : quotient;
}

Handler decode_integer_min_or_max(Decoder &decoder) {
  decoder.take_flag("relu", Relu);
  decoder.instruction.variant = decoder.opcode == "max";
  const Type type = uniform_operands(decoder, decoder.instruction.has(Relu) ? "s32 s16x2" : packable_types, 2);
  return maybe_packed(type, [](const Instruction &i, Value a, Value b) {
    const Value chosen = i.type.less(a, b) == (i.variant != 0) ? b : a;
    return i.has(Relu) && i.type.less(chosen, 0) ? 0 : chosen;
  });
}

/// dp4a multiplies four bytes by four bytes; dp2a two halves by two of the bytes.
Handler decode_dot_product(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  const bool has_halves = decoder.opcode == "dp2a";
  instruction.variant = has_halves ? decoder.require_any({"lo", "hi"}) * 16 : 0;
  uniform_operands(decoder, "u32 s32", 3);
  instruction.type.bits = has_halves ? 16 : 8;
  instruction.source_type = {decoder.take_type("u32 s32").kind, 8};
  return lanewise([](const Instruction &i, Value a, Value b, Value sum) {
    for (int k = 0; k * i.type.bits < 32; k++) {
      sum += i.type.extend(a >> (k * i.type.bits)) * i.source_type.extend(b >> (i.variant + k * 8));
    }
    return sum;
  });
}

} // namespace

Handler decode_integer(Decoder &decoder) {
  const std::string_view opcode = decoder.opcode;
  const bool may_carry = opcode == "add" || opcode == "sub" || opcode == "mad";
  if (opcode == "addc" || opcode == "subc" || opcode == "madc" || (may_carry && decoder.has("cc"))) {
    return decode_with_carry(decoder);
  }
  if (opcode == "add" || opcode == "sub") {
    return decode_add_or_subtract(decoder);
  }
  if (opcode == "mul" || opcode == "mad" || opcode == "mul24" || opcode == "mad24") {
    return decode_multiply(decoder);
  }
  if (opcode == "div" || opcode == "rem") {
    uniform_operands(decoder, integer_types, 2);
    decoder.instruction.variant = opcode == "rem";
    return lanewise([](const Instruction &i, Value a, Value b) { return divide(i.type, a, b, i.variant != 0); });
  }
  if (opcode == "min" || opcode == "max") {
    return decode_integer_min_or_max(decoder);
  }
  if (opcode == "neg") {
    uniform_operands(decoder, "s16 s32 s64", 1);
    return lanewise([](const Instruction &, Value a) { return -a; });
  }
  if (opcode == "abs") {
    uniform_operands(decoder, "s16 s32 s64", 1);
    return lanewise([](const Instruction &i, Value a) { return i.type.less(a, 0) ? -a : a; });
  }
  if (opcode == "sad") {
    uniform_operands(decoder, integer_types, 3);
    return lanewise(
        [](const Instruction &i, Value a, Value b, Value c) { return c + (i.type.less(a, b) ? b - a : a - b); });
  }
  if (opcode == "dp4a" || opcode == "dp2a") {
    return decode_dot_product(decoder);
  }
  return nullptr;
}

} // namespace sylvite::sim
