// convert_image: every type goes through the fraction of white.
#include <cmath>
#include <limits>

#include "sylvite/image_io.h"

namespace sylvite {

namespace {

/// Holds every 64-bit integer.
using Fraction = long double;

template <class T>
Fraction read(const void *element) {
  const T value = *static_cast<const T *>(element);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Fraction>(value) / static_cast<Fraction>(std::numeric_limits<T>::max());
  } else {
    return static_cast<double>(value);
  }
}

template <class T>
void write(void *element, Fraction value) {
  if constexpr (std::is_integral_v<T>) {
    // NaN is black.
    const Fraction clamped = value > 0 ? (value < 1 ? value : 1) : 0;
    *static_cast<T *>(element) = static_cast<T>(std::round(clamped * std::numeric_limits<T>::max()));
  } else {
    *static_cast<T *>(element) = static_cast<T>(static_cast<double>(value));
  }
}

struct Encoding {
  sylvite_type_t type;
  Fraction (*read)(const void *);
  void (*write)(void *, Fraction);
};

template <class T, class Bits = T>
constexpr Encoding encoding = {sylvite_type_of<T>(), read<Bits>, write<Bits>};

const Encoding &encoding_of(sylvite_type_t type) {
  static constexpr Encoding encodings[] = {encoding<bool>,
                                           encoding<uint8_t>,
                                           encoding<uint16_t>,
                                           encoding<uint32_t>,
                                           encoding<uint64_t>,
                                           encoding<int8_t, uint8_t>,
                                           encoding<int16_t, uint16_t>,
                                           encoding<int32_t, uint32_t>,
                                           encoding<int64_t, uint64_t>,
                                           encoding<float16_t>,
                                           encoding<bfloat16_t>,
                                           encoding<float>,
                                           encoding<double>};
  for (const Encoding &candidate : encodings) {
    if (candidate.type == type) {
      return candidate;
    }
  }
  throw RuntimeError("Only images of numbers can be converted.", sylvite_error_code_bad_type);
}

} // namespace

Runtime::Buffer<> convert_image(const Runtime::Buffer<const void> &image, sylvite_type_t type) {
  const Encoding &from = encoding_of(image.type());
  const Encoding &to = encoding_of(type);
  Runtime::Buffer<> source = image.copy_to_planar();
  if (image.type() == type) {
    return source;
  }
  std::vector<int> mins;
  std::vector<int> extents;
  for (int d = 0; d < image.dimensions(); d++) {
    mins.push_back(image.min(d));
    extents.push_back(image.extent(d));
  }
  Runtime::Buffer<> result(type, extents);
  result.set_min(mins);
  const uint8_t *in = source.raw_buffer()->host;
  uint8_t *out = result.raw_buffer()->host;
  for (size_t left = result.number_of_elements(); left > 0; left--, in += from.type.bytes(), out += type.bytes()) {
    to.write(out, from.read(in));
  }
  return result;
}

} // namespace sylvite
