// setp, set and testp.
#include "sim/ops/float_operands.h"
#include "sim/ops/lanewise.h"

namespace sylvite::sim {

namespace {

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint32_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
enum : uint32_t { WithAnd = FirstPrivateFlag, WithOr = WithAnd << 1, WithXor = WithAnd << 2 };

constexpr std::string_view comparable_types = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64 f16 f16x2 bf16 bf16x2";

Outcome compare(const Instruction &instruction, Type type, Value a, Value b) {
  if (type.is_integer()) {
    return type.less(a, b) ? Less : type.less(b, a) ? Greater : Equal;
  }
  const double x = read_float(instruction, type, a), y = read_float(instruction, type, b);
  return x < y ? Less : x > y ? Greater : x == y ? Equal : Unordered;
}

/// Compares one element of the first two sources.
Mask compare_lanes(Warp &warp, const Instruction &instruction, int element) {
  const Type type = instruction.source_type;
  const Lanes &a = warp.operand(instruction, instruction.result_count);
  const Lanes &b = warp.operand(instruction, instruction.result_count + 1);
  const int shift = element * type.bits;
  Mask holds = 0;
  for (int lane = 0; lane < warp_size; lane++) {
    holds |= Mask{(compare(instruction, type, a[lane] >> shift, b[lane] >> shift) & instruction.variant) != 0} << lane;
  }
  return holds;
}

Mask combine(const Warp &warp, const Instruction &instruction, Mask holds) {
  if (!instruction.has(WithAnd | WithOr | WithXor)) {
    return holds;
  }
  const Mask other = warp.source_predicate(instruction, instruction.result_count + 2);
  return instruction.has(WithAnd) ? holds & other : instruction.has(WithOr) ? holds | other : holds ^ other;
}

Step set_predicates(Warp &warp, const Instruction &instruction, Mask active) {
  const Mask holds = compare_lanes(warp, instruction, 0);
  const Mask first = combine(warp, instruction, holds);
  const Mask second =
      combine(warp, instruction, instruction.source_type.count == 2 ? compare_lanes(warp, instruction, 1) : ~holds);
  warp.set_predicate(instruction.operands[0], active, first);
  warp.set_predicate(instruction.operands[1], active, second);
  return Step::Next;
}

Step set_value(Warp &warp, const Instruction &instruction, Mask active) {
  const Type type = instruction.type;
  const int elements = instruction.source_type.count, element_bits = type.bits * type.count / elements;
  const Value truth = type.is_float() ? encode_float(type.format(), 1) : (Value{1} << element_bits) - 1;
  const Mask low = combine(warp, instruction, compare_lanes(warp, instruction, 0));
  const Mask high = elements == 2 ? combine(warp, instruction, compare_lanes(warp, instruction, 1)) : 0;
  for (const int lane : LanesOf(active)) {
    warp.operand(instruction, 0)[lane] =
        (has_lane(low, lane) ? truth : 0) | (has_lane(high, lane) ? truth << element_bits : 0);
  }
  return Step::Next;
}

Handler decode_comparison(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  // The position in this list, plus one, is the set of outcomes. The last four are unsigned names for some of them.
  const int position = decoder.require_any({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu",
                                            "gtu", "neu", "geu", "lo", "ls", "hi", "hs"});
  constexpr uint32_t unsigned_outcomes[] = {Less, Less | Equal, Greater, Greater | Equal};
  instruction.variant = position < 14 ? position + 1 : unsigned_outcomes[position - 14];
  const int logic = decoder.take_any({"and", "or", "xor"});
  instruction.flags |= logic < 0 ? 0 : WithAnd << logic;
  decoder.take_flag("ftz", FlushDenormals);
  const bool sets_value = decoder.opcode == "set";
  if (sets_value) {
    instruction.type = decoder.take_type("u16 s16 u32 s32 f32 f16 f16x2 bf16 bf16x2");
    decoder.result(instruction.type);
  } else {
    decoder.result_and_predicate(predicate_type);
  }
  instruction.source_type = decoder.take_type(comparable_types);
  decoder.sources(instruction.source_type, 2);
  if (logic >= 0) {
    decoder.source(predicate_type);
  }
  return sets_value ? set_value : set_predicates;
}

Step test_class(Warp &warp, const Instruction &instruction, Mask active) {
  const FloatFormat format = instruction.type.format();
  Mask holds = 0;
  for (const int lane : LanesOf(active)) {
    const Value magnitude = warp.operand(instruction, 1)[lane] & (format.sign() - 1);
    const bool is_finite = magnitude<format.infinity(), is_nan = magnitude> format.infinity();
    const bool is_subnormal = format.flushed(magnitude) != magnitude;
    const bool answers[] = {is_finite, !is_finite && !is_nan,      !is_nan,
                            is_nan,    is_finite && !is_subnormal, is_subnormal};
    holds |= answers[instruction.variant] ? lane_bit(lane) : 0;
  }
  warp.set_predicate(instruction.operands[0], active, holds);
  return Step::Next;
}

} // namespace

Handler decode_compare(Decoder &decoder) {
  if (decoder.opcode == "setp" || decoder.opcode == "set") {
    return decode_comparison(decoder);
  }
  if (decoder.opcode == "testp") {
    decoder.instruction.variant =
        decoder.require_any({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
    decoder.instruction.type = decoder.take_type("f32 f64");
    decoder.result(predicate_type);
    decoder.source(decoder.instruction.type);
    return test_class;
  }
  return nullptr;
}

} // namespace sylvite::sim
