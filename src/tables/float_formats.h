// The floating-point types. A new one is a new row. It is a header alone, so that the runtime can use it too.
#pragma once

#include <algorithm>
#include <bit>

#include "sylvite/type.h"

namespace sylvite::ir {

struct FloatFormat {
  Type type;
  /// As NumPy and PyTorch call it.
  const char *name;
  /// With the leading one.
  int significand_bits;
  /// The nearest value, and back.
  uint64_t (*to_bits)(double);
  double (*from_bits)(uint64_t);

  int exponent_bits() const { return type.bits() - significand_bits; }
  double rounded(double value) const { return from_bits(to_bits(value)); }

  template <class Number, class Bits>
  static constexpr FloatFormat of(const char *name, int significand_bits) {
    return {type_of<Number>(), name, significand_bits,
            [](double value) -> uint64_t { return std::bit_cast<Bits>(static_cast<Number>(value)); },
            [](uint64_t bits) { return static_cast<double>(std::bit_cast<Number>(static_cast<Bits>(bits))); }};
  }
};

/// Null unless the type is a float, or a vector of one.
inline const FloatFormat *float_format(Type type) {
  static constexpr FloatFormat rows[] = {
      FloatFormat::of<float, uint32_t>("float32", 24),
      FloatFormat::of<double, uint64_t>("float64", 53),
      FloatFormat::of<float16_t, uint16_t>("float16", 11),
      FloatFormat::of<bfloat16_t, uint16_t>("bfloat16", 8),
      FloatFormat::of<float8_e4m3_t, uint8_t>("float8_e4m3fn", 4),
      FloatFormat::of<float8_e5m2_t, uint8_t>("float8_e5m2", 3),
  };
  const auto *found = std::ranges::find(rows, type.element_of(), &FloatFormat::type);
  return found != std::end(rows) ? found : nullptr;
}

} // namespace sylvite::ir
