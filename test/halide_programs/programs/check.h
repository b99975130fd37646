// Inputs and comparisons for the programs here. Like them, this uses only what Halide has too.
#pragma once

#include "Halide.h"

#include <cmath>
#include <cstdio>
#include <type_traits>
#include <vector>

/// A byte that looks random.
inline int noise(int x, int y = 0, int z = 0) {
  const uint32_t mixed = static_cast<uint32_t>(x) * 2654435761U + static_cast<uint32_t>(y + 977 * z) * 2246822519U;
  return static_cast<int>(((mixed ^ (mixed >> 15U)) * 3266489917U) >> 24U);
}

/// Calls `function` with as many of the three coordinates as it takes.
template <class Function>
auto call_at(const Function &function, int x, int y, int z) {
  if constexpr (std::is_invocable_v<Function, int, int, int>) {
    return function(x, y, z);
  } else if constexpr (std::is_invocable_v<Function, int, int>) {
    return function(x, y);
  } else if constexpr (std::is_invocable_v<Function, int>) {
    return function(x);
  } else {
    return function();
  }
}

/// Calls `visit(position, x, y, z)` at each point of an image of up to three dimensions.
template <class T>
void for_each_point(const Halide::Buffer<T> &image, const std::function<void(const int *, int, int, int)> &visit) {
  image.for_each_element([&](const int *position) {
    const auto along = [&](int d) { return d < image.dimensions() ? position[d] : 0; };
    visit(position, along(0), along(1), along(2));
  });
}

template <class T>
Halide::Buffer<T> noise_image(const std::vector<int> &sizes) {
  Halide::Buffer<T> image(sizes);
  for_each_point(image, [&](const int *at, int x, int y, int z) { image(at) = static_cast<T>(noise(x, y, z)); });
  return image;
}

/// Whether an image has points, and each is within `tolerance` of `expected`. Prints the first that is not.
template <class T, class Expected>
bool matches(const char *what, const std::common_type_t<Halide::Buffer<T>> &image, const Expected &expected,
             double tolerance = 0) {
  bool good = image.number_of_elements() > 0;
  for_each_point(image, [&](const int *at, int x, int y, int z) {
    const auto actual = static_cast<double>(image(at));
    const auto wanted = static_cast<double>(call_at(expected, x, y, z));
    if (good && !(std::fabs(actual - wanted) <= tolerance)) {
      std::printf("%s(%d, %d, %d) is %.9g, not %.9g\n", what, x, y, z, actual, wanted);
      good = false;
    }
  });
  return good;
}

inline bool holds(const char *claim, bool is_true) {
  if (!is_true) {
    std::printf("It is not true that %s\n", claim);
  }
  return is_true;
}

/// The sum of `term(i)` for `count` values of i from `first`.
inline double total(int first, int count, const std::function<double(int)> &term) {
  double result = 0;
  for (int i = first; i < first + count; i++) {
    result += term(i);
  }
  return result;
}
