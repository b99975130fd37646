// Sylvite's language under Halide's names. See docs/moving-from-halide.md.
#pragma once

#include "sylvite/compat/HalideBuffer.h"
#include "sylvite/sylvite.h"

// Programs rely on Halide's header for these.
#include <cmath>
#include <cstdio>
#include <functional>
#include <iostream>
#include <set>
#include <sstream>

namespace Halide::Internal {

using sylvite::generate_filter_main;

template <class To, class From>
To reinterpret_bits(const From &value) {
  return __builtin_bit_cast(To, value);
}

} // namespace Halide::Internal

// A third argument would name a stub class, and there are none.
#define HALIDE_REGISTER_GENERATOR(Class, name, ...) SYLVITE_REGISTER_GENERATOR(Class, name)
#define HALIDE_REGISTER_GENERATOR_ALIAS SYLVITE_REGISTER_GENERATOR_ALIAS

#define HalideExtern_1 SYLVITE_EXTERN
#define HalideExtern_2 SYLVITE_EXTERN
#define HalideExtern_3 SYLVITE_EXTERN
#define HalideExtern_4 SYLVITE_EXTERN
#define HalideExtern_5 SYLVITE_EXTERN
#define HalidePureExtern_1 SYLVITE_PURE_EXTERN
#define HalidePureExtern_2 SYLVITE_PURE_EXTERN
#define HalidePureExtern_3 SYLVITE_PURE_EXTERN
#define HalidePureExtern_4 SYLVITE_PURE_EXTERN
#define HalidePureExtern_5 SYLVITE_PURE_EXTERN
