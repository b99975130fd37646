// The 8-bit floating-point types. Conversions round to nearest, ties to even, and saturate: whatever is too large,
// infinity included, becomes the greatest finite value.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "sylvite/runtime/abi.h"

namespace sylvite {

/// Use it through float8_e4m3_t, which has no infinity, and float8_e5m2_t.
template <int MantissaBits>
class ByteFloat {
public:
  constexpr ByteFloat() = default;
  explicit ByteFloat(double value) : bits_(round_to_bits(value)) {}

  explicit operator double() const {
    const int magnitude = bits_ & nan_bits, exponent = magnitude >> MantissaBits;
    const int significand = magnitude % one + (exponent > 0 ? one : 0);
    const double special = magnitude % one == 0 ? INFINITY : NAN;
    const double size =
        magnitude > greatest_bits ? special : std::ldexp(significand, std::max(exponent, 1) - bias - MantissaBits);
    return magnitude == bits_ ? size : -size;
  }
  explicit operator float() const { return static_cast<float>(static_cast<double>(*this)); }

  static constexpr ByteFloat make_from_bits(uint8_t bits) {
    ByteFloat result;
    result.bits_ = bits;
    return result;
  }
  constexpr uint8_t to_bits() const { return bits_; }

  bool operator==(ByteFloat other) const { return static_cast<double>(*this) == static_cast<double>(other); }

private:
  static constexpr int one = 1 << MantissaBits, bias = (1 << (6 - MantissaBits)) - 1;
  static constexpr int nan_bits = 0x7f, greatest_bits = MantissaBits == 3 ? 0x7e : 0x7b;

  static uint8_t round_to_bits(double value) {
    if (std::isnan(value)) {
      return nan_bits;
    }
    const double size = std::min(std::fabs(value), static_cast<double>(make_from_bits(greatest_bits)));
    const int exponent = std::max(std::ilogb(size), 1 - bias);
    // The leading one, and any carry out of the mantissa, add to the exponent field.
    const auto significand = static_cast<int>(std::nearbyint(std::ldexp(size, MantissaBits - exponent)));
    return static_cast<uint8_t>((std::signbit(value) ? 0x80 : 0) | ((exponent + bias - 1) * one + significand));
  }

  uint8_t bits_ = 0;
};

using float8_e4m3_t = ByteFloat<3>;
using float8_e5m2_t = ByteFloat<2>;

} // namespace sylvite

template <>
constexpr sylvite_type_t sylvite_type_of<sylvite::float8_e4m3_t>() {
  return {sylvite_type_float8_e4m3, 8};
}
template <>
constexpr sylvite_type_t sylvite_type_of<sylvite::float8_e5m2_t>() {
  return {sylvite_type_float8_e5m2, 8};
}
