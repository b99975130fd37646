// cvt.
#include "sim/ops/float_operands.h"
#include "sim/ops/lanewise.h"

namespace sylvite::sim {

namespace {

enum : uint32_t { ToIntegral = FirstPrivateFlag, SaturateFinite = ToIntegral << 1 };

Value largest(Type type) {
  return type.truncate(~Value{0}) >> (type.is_signed() ? 1 : 0);
}
Value smallest(Type type) {
  return type.is_signed() ? ~largest(type) : 0;
}

Value saturate_integer(Type to, Type from, Value a) {
  a = from.extend(a);
  if (from.less(a, 0)) {
    return static_cast<int64_t>(a) < static_cast<int64_t>(smallest(to)) ? smallest(to) : a;
  }
  return std::min(a, largest(to));
}

/// .ftz applies to single precision only.
double read_source(const Instruction &instruction, Value a) {
  const Type from = instruction.source_type;
  const double value = from == f32 ? read_float(instruction, from, a) : decode_float(from.format(), a);
  return instruction.has(ToIntegral) ? round_to_integer(value, instruction.rounding) : value;
}

Value float_to_integer(const Instruction &instruction, Value a) {
  const Type to = instruction.type;
  const double value = read_source(instruction, a);
  if (std::isnan(value)) {
    return instruction.source_type == f64 || to.bits == 64 ? to.extend(Value{1} << (to.bits - 1)) : 0;
  }
  if (value >= static_cast<double>(largest(to))) {
    return largest(to);
  }
  if (value <= static_cast<double>(static_cast<int64_t>(smallest(to)))) {
    return smallest(to);
  }
  return value < 0 ? static_cast<Value>(static_cast<int64_t>(value)) : static_cast<Value>(value);
}

Value integer_to_float(const Instruction &instruction, Value a) {
  const Type from = instruction.source_type;
  a = from.extend(a);
  const bool negative = from.less(a, 0);
  if (instruction.has(Saturate)) {
    return encode_float(instruction.type.format(), negative || a == 0 ? 0 : 1);
  }
  return round_to_format(instruction.type.format(), negative, negative ? -a : a, 0, instruction.rounding);
}

Value float_to_float(const Instruction &instruction, Value a) {
  const Type to = instruction.type;
  const FloatFormat format = to.format();
  const double value = clamp_float(instruction, read_source(instruction, a));
  Value bits = encode_float(format, value, instruction.rounding);
  if (instruction.has(SaturateFinite) && !std::isnan(value) && (bits & ~format.sign()) == format.infinity()) {
    bits--;
  }
  if (to == f32 && instruction.has(FlushDenormals)) {
    return format.flushed(bits);
  }
  return to.kind == Type::TFloat ? bits << (single_format.fraction_bits - format.fraction_bits) : bits;
}

/// Saturates two integers and shifts them into the low end of a third.
Handler decode_pack(Decoder &decoder) {
  decoder.require("sat");
  const Type to = decoder.instruction.type = decoder.take_type("u8 s8 u16 s16");
  decoder.require("s32");
  decoder.result(b32);
  decoder.sources(s32, 2);
  if (to.bits == 8) {
    decoder.require("b32");
    decoder.source(b32);
  } else {
    decoder.constant_source(0);
  }
  return lanewise([](const Instruction &i, Value a, Value b, Value c) {
    auto narrow = [&](Value x) { return i.type.truncate(saturate_integer(i.type, s32, x)); };
    return (c << i.type.bits | narrow(a)) << i.type.bits | narrow(b);
  });
}

} // namespace

Handler decode_convert(Decoder &decoder) {
  if (decoder.opcode != "cvt") {
    return nullptr;
  }
  if (decoder.take("pack")) {
    return decode_pack(decoder);
  }
  Instruction &instruction = decoder.instruction;
  const int integral = decoder.take_any({"rni", "rzi", "rmi", "rpi"});
  const int rounding = integral >= 0 ? integral : decoder.take_any({"rn", "rz", "rm", "rp", "rna"});
  instruction.rounding = static_cast<Rounding>(std::max(rounding, 0));
  instruction.set_if(integral >= 0, ToIntegral);
  decoder.take_flag("ftz", FlushDenormals);
  decoder.take_flag("sat", Saturate);
  decoder.take_flag("relu", Relu);
  decoder.take_flag("satfinite", SaturateFinite);
  const Type to = instruction.type =
      decoder.take_type("u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 f16x2 bf16x2 e4m3x2 e5m2x2 tf32");
  const Type from = instruction.source_type = decoder.take_type(
      to.count == 2 || to.kind == Type::TFloat ? "f32" : "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64");
  decoder.result(to);
  decoder.sources(from, to.count);

  if (to.is_integer() && from.is_integer()) {
    if (instruction.has(Saturate)) {
      return lanewise([](const Instruction &i, Value a) { return saturate_integer(i.type, i.source_type, a); });
    }
    return lanewise([](const Instruction &i, Value a) { return i.type.extend(i.source_type.extend(a)); });
  }
  if (to.is_integer() && integral < 0) {
    decoder.reject("it needs .rni, .rzi, .rmi or .rpi");
  }
  if (to.is_integer()) {
    return lanewise([](const Instruction &i, Value a) { return float_to_integer(i, a); });
  }
  if (from.is_integer()) {
    return lanewise([](const Instruction &i, Value a) { return integer_to_float(i, a); });
  }
  if (to.count == 2) {
    return lanewise([](const Instruction &i, Value a, Value b) {
      return float_to_float(i, a) << i.type.bits | float_to_float(i, b);
    });
  }
  return lanewise([](const Instruction &i, Value a) { return float_to_float(i, a); });
}

} // namespace sylvite::sim
