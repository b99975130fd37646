// Exact conversions to and from the floating-point formats, in every rounding mode.
#pragma once

#include <bit>
#include <cstdint>

namespace sylvite::sim {

enum class Rounding : uint8_t { Nearest, Zero, Down, Up, NearestAway };

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  /// Without one, the top exponent holds numbers too, and only all ones is NaN.
  bool has_infinity = true;

  constexpr uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  /// The first bits that are no number.
  constexpr uint64_t infinity() const { return sign() - (uint64_t{1} << (has_infinity ? fraction_bits : 0)); }
  constexpr uint64_t nan() const { return sign() - 1; }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  /// Turns a denormal into a zero of the same sign.
  constexpr uint64_t flushed(uint64_t bits) const { return (bits & infinity()) == 0 ? bits & sign() : bits; }
};

constexpr FloatFormat half_format{5, 10}, bfloat_format{8, 7}, tfloat_format{8, 10}, single_format{8, 23},
    double_format{11, 52}, e4m3_format{4, 3, false}, e5m2_format{5, 2};

/// Rounds magnitude * 2^exponent to the format.
uint64_t round_to_format(FloatFormat format, bool negative, uint64_t magnitude, int exponent, Rounding rounding);
uint64_t encode_float(FloatFormat format, double value, Rounding rounding = Rounding::Nearest);
/// Ignores the bits above the format's.
double decode_float(FloatFormat format, uint64_t bits);
double round_to_integer(double value, Rounding rounding);

inline float as_single(uint64_t bits) {
  return std::bit_cast<float>(static_cast<uint32_t>(bits));
}
inline double as_double(uint64_t bits) {
  return std::bit_cast<double>(bits);
}
inline uint64_t bits_of(float value) {
  return value != value ? single_format.nan() : std::bit_cast<uint32_t>(value);
}
inline uint64_t bits_of(double value) {
  return std::bit_cast<uint64_t>(value);
}

} // namespace sylvite::sim
