#include "sim/floats.h"

#include <algorithm>
#include <cmath>

namespace sylvite::sim {

uint64_t round_to_format(FloatFormat format, bool negative, uint64_t magnitude, int exponent, Rounding rounding) {
  const uint64_t sign = negative ? format.sign() : 0;
  if (magnitude == 0) {
    return sign;
  }
  const int leading_zeros = std::countl_zero(magnitude);
  magnitude <<= leading_zeros;
  const int biased = exponent - leading_zeros + 63 + format.bias();
  const int dropped = 63 - format.fraction_bits + std::max(1 - biased, 0);

  // `rest` holds the dropped bits as a fraction of one unit in the last place.
  constexpr uint64_t half = uint64_t{1} << 63;
  const uint64_t kept = dropped < 64 ? magnitude >> dropped : 0;
  const uint64_t rest = dropped <= 64 ? magnitude << (64 - dropped) : 1;
  const bool outward = rounding == (negative ? Rounding::Down : Rounding::Up);
  const bool nearest = rounding == Rounding::Nearest || rounding == Rounding::NearestAway;
  const bool tie_goes_up = rounding == Rounding::NearestAway || kept % 2 == 1;
  const bool up = nearest ? rest > half || (rest == half && tie_goes_up) : outward && rest != 0;

  // The leading one carries into the exponent field.
  const uint64_t bits = (static_cast<uint64_t>(std::max(biased - 1, 0)) << format.fraction_bits) + kept + up;
  if (bits >= format.infinity()) {
    return sign | (nearest || outward ? format.infinity() : format.infinity() - 1);
  }
  return sign | bits;
}

uint64_t encode_float(FloatFormat format, double value, Rounding rounding) {
  if (std::isnan(value)) {
    return format.nan();
  }
  if (std::isinf(value)) {
    return format.infinity() | (value < 0 ? format.sign() : 0);
  }
  const uint64_t bits = bits_of(value);
  const uint64_t one = uint64_t{1} << 52;
  const int biased = static_cast<int>(bits >> 52 & 0x7ff);
  return round_to_format(format, std::signbit(value), (bits & (one - 1)) | (biased != 0 ? one : 0),
                         std::max(biased, 1) - 1075, rounding);
}

double decode_float(FloatFormat format, uint64_t bits) {
  if (format.exponent_bits == double_format.exponent_bits) {
    return as_double(bits);
  }
  if (format.exponent_bits == single_format.exponent_bits) {
    return as_single(bits << (single_format.fraction_bits - format.fraction_bits));
  }
  const uint64_t magnitude = bits & (format.sign() - 1);
  const uint64_t one = uint64_t{1} << format.fraction_bits;
  double value = magnitude == format.infinity() && format.has_infinity ? INFINITY : NAN;
  if (magnitude < format.infinity()) {
    const int biased = static_cast<int>(magnitude >> format.fraction_bits);
    const int exponent = std::max(biased, 1) - format.bias() - format.fraction_bits;
    value = static_cast<double>(magnitude % one + (biased != 0 ? one : 0)) *
            as_double(static_cast<uint64_t>(exponent + double_format.bias()) << 52);
  }
  return bits & format.sign() ? -value : value;
}

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::nearbyint(value);
  }
}

} // namespace sylvite::sim
