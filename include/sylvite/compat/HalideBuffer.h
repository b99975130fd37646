// Halide::Runtime::Buffer, which is Sylvite's.
#pragma once

#include "sylvite/compat/HalideRuntime.h"
#include "sylvite/float16.h"
#include "sylvite/runtime/buffer.h"

// Programs rely on Halide's header for these.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>

namespace Halide {
using namespace sylvite;
} // namespace Halide

inline float halide_float16_bits_to_float(uint16_t bits) {
  return static_cast<float>(sylvite::float16_t::make_from_bits(bits));
}
inline double halide_float16_bits_to_double(uint16_t bits) {
  return halide_float16_bits_to_float(bits);
}
