// Floating-point arithmetic. Approximate instructions err about as much as the PTX manual allows, so that a
// program that counts on their last bits fails here as it may on a GPU.
#include "sim/ops/float_operands.h"
#include "sim/ops/lanewise.h"

#include <cfenv>
#include <cfloat>

namespace sylvite::sim {

namespace {

constexpr std::string_view all_floats = "f32 f64 f16 f16x2 bf16 bf16x2 f32x2";

enum : uint32_t { PropagatesNan = FirstPrivateFlag, Maximum = PropagatesNan << 1, HighWordOnly = PropagatesNan << 2 };

/// Computes in double, rounded as the instruction says. For a narrower type it rounds to odd, which keeps enough of
/// what was lost for the second rounding to be right.
template <class Operation>
double compute_in_double(const Instruction &instruction, double a, double b, double c) {
  constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  // Being volatile keeps the arithmetic between the changes of mode.
  const volatile double x = a, y = b, z = c;
  auto rounded = [&](int mode) {
    std::fesetround(mode);
    const volatile double result = Operation{}(x, y, z);
    std::fesetround(FE_TONEAREST);
    return result;
  };
  if (instruction.type == f64) {
    return rounded(modes[static_cast<int>(instruction.rounding)]);
  }
  // Only a result that looks exact in the narrower type, or like a tie, can be misleading.
  const double nearest = Operation{}(x, y, z);
  if (bits_of(nearest) % (1 << 28) != 0) {
    return nearest;
  }
  const double down = rounded(FE_DOWNWARD), up = rounded(FE_UPWARD);
  if (down == up) {
    return instruction.rounding == Rounding::Down ? down : up;
  }
  return bits_of(down) % 2 == 1 ? down : up;
}

/// Applies a function of three doubles to each element of the operands.
template <class Function>
Value for_each_element(const Instruction &instruction, Value a, Value b, Value c, const Function &function) {
  const Type type = instruction.type;
  Value result = 0;
  for (int shift = 0; shift < type.bits * type.count; shift += type.bits) {
    auto read = [&](Value bits) { return read_float(instruction, type, bits >> shift); };
    result |= write_float(instruction, type, function(read(a), read(b), read(c))) << shift;
  }
  return result;
}

/// Every operation here has three sources. Those that it does not use are zero.
Type read_operands(Decoder &decoder, std::string_view types, int source_count) {
  decoder.take_flag("ftz", FlushDenormals);
  const Type type = uniform_operands(decoder, types, source_count);
  for (int i = source_count; i < 3; i++) {
    decoder.constant_source(0);
  }
  if (type.kind == Type::BFloat) {
    decoder.require_target(80);
  }
  return type;
}

/// An IEEE operation, which `operation` performs on floats and on doubles.
template <class Operation>
Handler exact(Decoder &decoder, std::string_view types, int source_count, Operation /*operation*/) {
  Instruction &instruction = decoder.instruction;
  instruction.rounding = static_cast<Rounding>(std::max(0, decoder.take_any({"rn", "rz", "rm", "rp"})));
  decoder.take_flag("sat", Saturate);
  decoder.take_flag("relu", Relu);
  const Type type = read_operands(decoder, types, source_count);
  if (type.bits == 16 && instruction.rounding != Rounding::Nearest) {
    decoder.reject("16-bit arithmetic rounds to nearest only");
  }
  if (type == f64) { // The hardware accepts .ftz on an exact reciprocal, but keeps its denormals.
    instruction.flags &= ~FlushDenormals;
  }
  const bool is_plain = instruction.flags == 0 && instruction.rounding == Rounding::Nearest;
  if (is_plain && type == f32) {
    return lanewise([](const Instruction &, Value a, Value b, Value c) {
      return bits_of(Operation{}(as_single(a), as_single(b), as_single(c)));
    });
  }
  if (is_plain && type == f64) {
    return lanewise([](const Instruction &, Value a, Value b, Value c) {
      return bits_of(Operation{}(as_double(a), as_double(b), as_double(c)));
    });
  }
  return lanewise([](const Instruction &i, Value a, Value b, Value c) {
    return for_each_element(i, a, b, c,
                            [&](double x, double y, double z) { return compute_in_double<Operation>(i, x, y, z); });
  });
}

/// The last source and the result are float32, and the other sources have 16 bits.
template <int narrow_sources, class Operation>
Handler mixed_precision(Decoder &decoder, Operation /*operation*/) {
  Instruction &instruction = decoder.instruction;
  decoder.require_target(100);
  instruction.rounding = static_cast<Rounding>(std::max(0, decoder.take_any({"rn", "rz", "rm", "rp"})));
  decoder.take_flag("sat", Saturate);
  decoder.result(instruction.type = decoder.take_type("f32"));
  const Type narrow = decoder.take_type("f16 bf16");
  instruction.variant = narrow.kind == Type::BFloat;
  decoder.sources(narrow, narrow_sources);
  if (narrow_sources == 1) {
    decoder.constant_source(0);
  }
  decoder.source(f32);
  return lanewise([](const Instruction &i, Value a, Value b, Value c) {
    const Type type{i.variant != 0 ? Type::BFloat : Type::Float, 16};
    return write_float(i, f32,
                       compute_in_double<Operation>(i, read_float(i, type, a), read_float(i, type, b), as_single(c)));
  });
}

using Function = double (*)(double, double);

struct Approximation {
  std::string_view opcode, form, types;
  Function function;
  /// The greatest relative error of a float32 result before it is rounded.
  double error;
};

constexpr Approximation approximations[] = {
    {"rcp", "approx", "f32 f64", [](double a, double) { return 1 / a; }, 0x1p-25},
    {"sqrt", "approx", "f32", [](double a, double) { return std::sqrt(a); }, 0x1p-24},
    {"rsqrt", "approx", "f32 f64", [](double a, double) { return 1 / std::sqrt(a); }, 0x1p-24},
    {"sin", "approx", "f32", [](double a, double) { return std::sin(a); }, 0x1p-21},
    {"cos", "approx", "f32", [](double a, double) { return std::cos(a); }, 0x1p-21},
    {"lg2", "approx", "f32", [](double a, double) { return std::log2(a); }, 0x1p-23},
    {"ex2", "approx", "f32 f16 f16x2 bf16 bf16x2", [](double a, double) { return std::exp2(a); }, 0x1.8p-24},
    {"tanh", "approx", "f32 f16 f16x2 bf16 bf16x2", [](double a, double) { return std::tanh(a); }, 0x1p-12},
    // It multiplies by a reciprocal, which is zero for a huge divisor.
    {"div", "approx", "f32",
     [](double a, double b) { return std::abs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b; }, 0x1.8p-24},
    {"div", "full", "f32", [](double a, double b) { return a / b; }, 0x1.8p-24},
};

/// The same operands always give the same error. As on the hardware there is none at a power of two, and no result
/// crosses one, so a sine stays within 1.
double with_error(const Approximation &approximation, double a, double b) {
  const double exact = approximation.function(a, b);
  const bool divides = approximation.opcode == "div";
  int exponent = 0;
  if (!std::isnormal(exact) || std::abs(std::frexp(divides ? b : exact, &exponent)) == 0.5) {
    return exact;
  }
  constexpr uint64_t odd_mixer = 0x9e3779b97f4a7c15;
  const auto noise = static_cast<int64_t>(((bits_of(a) >> 29) * odd_mixer + (bits_of(b) >> 29)) * odd_mixer);
  const double result = exact * (1 + approximation.error * std::ldexp(static_cast<double>(noise), -63));
  const bool overflows = std::abs(result) > FLT_MAX;
  return overflows || (!divides && std::ilogb(result) != std::ilogb(exact)) ? exact : result;
}

Handler decode_approximation(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  for (const Approximation &approximation : approximations) {
    if (decoder.opcode != approximation.opcode || (decoder.has("full") && approximation.form != "full")) {
      continue;
    }
    decoder.require(approximation.form);
    instruction.variant = &approximation - approximations;
    const Type type = read_operands(decoder, approximation.types, decoder.opcode == "div" ? 2 : 1);
    instruction.set_if(type == f64 && instruction.has(FlushDenormals), HighWordOnly);
    return lanewise([](const Instruction &i, Value a, Value b) {
      const Value kept = i.has(HighWordOnly) ? ~Value{0} << 32 : ~Value{0};
      const Approximation &row = approximations[i.variant];
      return kept & for_each_element(i, a & kept, b, 0, [&](double x, double y, double) {
               return i.type == f32 ? with_error(row, x, y) : row.function(x, y);
             });
    });
  }
  return nullptr;
}

Handler decode_min_or_max(Decoder &decoder) {
  decoder.instruction.set_if(decoder.opcode == "max", Maximum);
  decoder.take_flag("NaN", PropagatesNan);
  if (read_operands(decoder, all_floats, 2) == f32 && (decoder.instruction.flags & ~Maximum) == 0) {
    return lanewise([](const Instruction &i, Value a, Value b) {
      return bits_of(static_cast<float>(min_or_max(as_single(a), as_single(b), i.has(Maximum))));
    });
  }
  return lanewise([](const Instruction &i, Value a, Value b) {
    return for_each_element(i, a, b, 0, [&](double x, double y, double) {
      return i.has(PropagatesNan) && std::isunordered(x, y) ? NAN : min_or_max(x, y, i.has(Maximum));
    });
  });
}

Handler decode_sign_change(Decoder &decoder) {
  decoder.instruction.variant = decoder.opcode == "neg";
  read_operands(decoder, all_floats, 1);
  return lanewise([](const Instruction &i, Value a) {
    if (i.type == f64) { // A NaN keeps its payload.
      return i.variant != 0 ? a ^ double_format.sign() : a & ~double_format.sign();
    }
    return for_each_element(i, a, 0, 0, [&](double x, double, double) { return i.variant != 0 ? -x : std::abs(x); });
  });
}

} // namespace

Handler decode_float_arithmetic(Decoder &decoder) {
  if (!decoder.has_float_type()) {
    return nullptr;
  }
  const std::string_view opcode = decoder.opcode;
  if (decoder.has("f32") && (decoder.has("f16") || decoder.has("bf16"))) {
    return opcode == "fma"   ? mixed_precision<2>(decoder, [](auto a, auto b, auto c) { return std::fma(a, b, c); })
           : opcode == "add" ? mixed_precision<1>(decoder, [](auto a, auto, auto c) { return a + c; })
           : opcode == "sub" ? mixed_precision<1>(decoder, [](auto a, auto, auto c) { return a - c; })
                             : nullptr;
  }
  if (opcode == "fma" || opcode == "mad") {
    return exact(decoder, all_floats, 3, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  }
  if (opcode == "add") {
    return exact(decoder, all_floats, 2, [](auto a, auto b, auto) { return a + b; });
  }
  if (opcode == "sub") {
    return exact(decoder, all_floats, 2, [](auto a, auto b, auto) { return a - b; });
  }
  if (opcode == "mul") {
    return exact(decoder, all_floats, 2, [](auto a, auto b, auto) { return a * b; });
  }
  if (opcode == "div" && !decoder.has("approx") && !decoder.has("full")) {
    return exact(decoder, "f32 f64", 2, [](auto a, auto b, auto) { return a / b; });
  }
  if (opcode == "rcp" && !decoder.has("approx")) {
    return exact(decoder, "f32 f64", 1, [](auto a, auto, auto) { return 1 / a; });
  }
  if (opcode == "sqrt" && !decoder.has("approx")) {
    return exact(decoder, "f32 f64", 1, [](auto a, auto, auto) { return std::sqrt(a); });
  }
  if (opcode == "min" || opcode == "max") {
    return decode_min_or_max(decoder);
  }
  if (opcode == "neg" || opcode == "abs") {
    return decode_sign_change(decoder);
  }
  if (opcode == "copysign") {
    uniform_operands(decoder, "f32 f64", 2);
    return lanewise([](const Instruction &i, Value sign, Value magnitude) {
      return (sign & i.type.format().sign()) | (magnitude & ~i.type.format().sign());
    });
  }
  return decode_approximation(decoder);
}

} // namespace sylvite::sim
