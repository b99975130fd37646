// The 16-bit floating-point types. Conversions and arithmetic round to nearest, ties to even.
#pragma once

#include "sylvite/runtime/abi.h"

#include <bit>
#include <cstdint>

namespace sylvite {

/// An IEEE-style binary float of 16 bits. Use it through float16_t and bfloat16_t.
template <int MantissaBits>
class ShortFloat {
public:
  static constexpr int mantissa_bits = MantissaBits;
  static constexpr uint16_t sign_mask = 0x8000;
  static constexpr uint16_t mantissa_mask = (1 << MantissaBits) - 1;
  static constexpr uint16_t exponent_mask = 0x7fff & ~mantissa_mask;

  constexpr ShortFloat() = default;
  constexpr explicit ShortFloat(double value) : bits_(round_to_bits(value)) {}
  constexpr explicit ShortFloat(float value) : ShortFloat(static_cast<double>(value)) {}
  constexpr explicit ShortFloat(int value) : ShortFloat(static_cast<double>(value)) {}

  constexpr explicit operator double() const { return widen(); }
  constexpr explicit operator float() const { return static_cast<float>(widen()); }
  constexpr explicit operator int() const { return static_cast<int>(widen()); }

  static constexpr ShortFloat make_from_bits(uint16_t bits) {
    ShortFloat result;
    result.bits_ = bits;
    return result;
  }
  static constexpr ShortFloat make_zero() { return make_from_bits(0); }
  static constexpr ShortFloat make_negative_zero() { return make_from_bits(sign_mask); }
  static constexpr ShortFloat make_infinity() { return make_from_bits(exponent_mask); }
  static constexpr ShortFloat make_negative_infinity() { return make_from_bits(sign_mask | exponent_mask); }
  static constexpr ShortFloat make_nan() { return make_from_bits(exponent_mask | mantissa_mask); }

  constexpr uint16_t to_bits() const { return bits_; }
  constexpr bool is_nan() const { return magnitude() > exponent_mask; }
  constexpr bool is_infinity() const { return magnitude() == exponent_mask; }
  constexpr bool is_negative() const { return (bits_ & sign_mask) != 0; }
  constexpr bool is_zero() const { return magnitude() == 0; }

  // A double has more than twice these types' precision, so rounding through it gives the correctly rounded result.
  constexpr ShortFloat operator-() const { return make_from_bits(bits_ ^ sign_mask); }
  constexpr ShortFloat operator+(ShortFloat other) const { return ShortFloat(widen() + other.widen()); }
  constexpr ShortFloat operator-(ShortFloat other) const { return ShortFloat(widen() - other.widen()); }
  constexpr ShortFloat operator*(ShortFloat other) const { return ShortFloat(widen() * other.widen()); }
  constexpr ShortFloat operator/(ShortFloat other) const { return ShortFloat(widen() / other.widen()); }
  constexpr ShortFloat &operator+=(ShortFloat other) { return *this = *this + other; }
  constexpr ShortFloat &operator-=(ShortFloat other) { return *this = *this - other; }
  constexpr ShortFloat &operator*=(ShortFloat other) { return *this = *this * other; }
  constexpr ShortFloat &operator/=(ShortFloat other) { return *this = *this / other; }

  constexpr bool operator==(ShortFloat other) const { return widen() == other.widen(); }
  constexpr bool operator!=(ShortFloat other) const { return widen() != other.widen(); }
  constexpr bool operator<(ShortFloat other) const { return widen() < other.widen(); }
  constexpr bool operator>(ShortFloat other) const { return widen() > other.widen(); }
  constexpr bool operator<=(ShortFloat other) const { return widen() <= other.widen(); }
  constexpr bool operator>=(ShortFloat other) const { return widen() >= other.widen(); }

private:
  static constexpr int bias = (1 << (14 - MantissaBits)) - 1;
  static constexpr int double_mantissa_bits = 52;
  static constexpr int double_bias = 1023;
  static constexpr int dropped_bits = double_mantissa_bits - MantissaBits;
  static constexpr uint64_t double_infinity = uint64_t{0x7ff} << double_mantissa_bits;

  constexpr int magnitude() const { return bits_ & ~sign_mask; }

  static constexpr double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + double_bias) << double_mantissa_bits);
  }

  constexpr double widen() const {
    const int exponent = magnitude() >> MantissaBits;
    const uint64_t mantissa = bits_ & mantissa_mask;
    double result = 0;
    if (magnitude() >= exponent_mask) {
      result = std::bit_cast<double>(double_infinity | mantissa << dropped_bits);
    } else if (exponent == 0) {
      result = static_cast<double>(mantissa) * power_of_two(1 - bias - MantissaBits);
    } else {
      result = static_cast<double>(mantissa + mantissa_mask + 1) * power_of_two(exponent - bias - MantissaBits);
    }
    return is_negative() ? -result : result;
  }

  static constexpr uint16_t round_to_bits(double value) {
    const auto wide = std::bit_cast<uint64_t>(value);
    const auto sign = static_cast<uint16_t>(wide >> 48 & sign_mask);
    const uint64_t absolute = wide << 1 >> 1;
    if (absolute > double_infinity) {
      return sign | exponent_mask | mantissa_mask;
    }
    const int exponent = static_cast<int>(absolute >> double_mantissa_bits) - double_bias + bias;
    if (exponent > 2 * bias) {
      return sign | exponent_mask;
    }
    if (exponent < -MantissaBits) {
      return sign;
    }
    constexpr uint64_t implicit_one = uint64_t{1} << double_mantissa_bits;
    const uint64_t significand = implicit_one | (absolute & (implicit_one - 1));
    const int shift = dropped_bits + (exponent < 1 ? 1 - exponent : 0);
    const uint64_t rounded = (significand + (uint64_t{1} << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
    // The implicit one, and any carry out of the mantissa, add to the exponent field.
    const uint64_t exponent_field = exponent < 1 ? 0 : static_cast<uint64_t>(exponent - 1) << MantissaBits;
    return sign | static_cast<uint16_t>(exponent_field + rounded);
  }

  uint16_t bits_ = 0;
};

using float16_t = ShortFloat<10>;
using bfloat16_t = ShortFloat<7>;

} // namespace sylvite

template <>
constexpr sylvite_type_t sylvite_type_of<sylvite::float16_t>() {
  return {sylvite_type_float, 16};
}

template <>
constexpr sylvite_type_t sylvite_type_of<sylvite::bfloat16_t>() {
  return {sylvite_type_bfloat, 16};
}
