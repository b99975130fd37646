// Reading and writing float operands as an instruction's modifiers say.
#pragma once

#include "sim/ptx/kernel.h"

#include <algorithm>
#include <cmath>

namespace sylvite::sim {

/// One element, in the low bits.
inline double read_float(const Instruction &instruction, Type type, uint64_t bits) {
  return decode_float(type.format(), instruction.has(FlushDenormals) ? type.format().flushed(bits) : bits);
}

/// Applies .sat and .relu.
inline double clamp_float(const Instruction &instruction, double value) {
  if (instruction.has(Saturate)) {
    return value > 0 ? std::min(value, 1.0) : 0;
  }
  return instruction.has(Relu) && value <= 0 ? 0 : value;
}

inline uint64_t write_float(const Instruction &instruction, Type type, double value) {
  const FloatFormat format = type.format();
  value = clamp_float(instruction, value);
  if (instruction.has(FlushDenormals)) {
    // A result is flushed if it is tiny when rounded to full precision, which twice the value shows.
    const uint64_t doubled = encode_float(format, 2 * value, instruction.rounding);
    if ((doubled & format.infinity()) >> format.fraction_bits < 2) {
      return doubled & format.sign();
    }
  }
  return encode_float(format, value, instruction.rounding);
}

/// A NaN loses to a number, and -0 is less than +0.
inline double min_or_max(double a, double b, bool wants_max) {
  if (std::isnan(a) || std::isnan(b)) {
    return std::isnan(a) ? b : a;
  }
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == wants_max ? b : a;
}

} // namespace sylvite::sim
