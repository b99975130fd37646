// Funcs that extend a source, which is valid only inside some bounds, to every point.
//
// Bounds are a min and an extent for each leading dimension; a pair of undefined Exprs leaves one unbounded. Without
// them, the source must be a Buffer or an ImageParam, whose own bounds are used.
#pragma once

#include "sylvite/func.h"

namespace sylvite::BoundaryConditions {

namespace detail {

template <class Image>
Region bounds_of(const Image &image) {
  Region bounds;
  for (int d = 0; d < image.dimensions(); d++) {
    bounds.emplace_back(image.dim(d).min(), image.dim(d).extent());
  }
  return bounds;
}

/// Any Func, Buffer or ImageParam.
struct Source : Func {
  template <class FuncLike>
  Source(const FuncLike &source) : Func(as_func(source)) {}

private:
  static Func as_func(const Func &func) { return func; }
  template <class T, int Dims>
  static Func as_func(const Buffer<T, Dims> &buffer) {
    return Func(buffer);
  }
};

} // namespace detail

/// Outside, the given value.
Func constant_exterior(const detail::Source &source, const Expr &value, const Region &bounds);
Func constant_exterior(const detail::Source &source, const Tuple &values, const Region &bounds);
template <class Image>
Func constant_exterior(const Image &source, const Expr &value) {
  return constant_exterior(source, value, detail::bounds_of(source));
}
template <class Image>
Func constant_exterior(const Image &source, const Tuple &values) {
  return constant_exterior(source, values, detail::bounds_of(source));
}

/// a a | a b c | c c
Func repeat_edge(const detail::Source &source, const Region &bounds);
template <class Image>
Func repeat_edge(const Image &source) {
  return repeat_edge(source, detail::bounds_of(source));
}

/// b c | a b c | a b
Func repeat_image(const detail::Source &source, const Region &bounds);
template <class Image>
Func repeat_image(const Image &source) {
  return repeat_image(source, detail::bounds_of(source));
}

/// b a | a b c | c b
Func mirror_image(const detail::Source &source, const Region &bounds);
template <class Image>
Func mirror_image(const Image &source) {
  return mirror_image(source, detail::bounds_of(source));
}

/// c b | a b c | b a
Func mirror_interior(const detail::Source &source, const Region &bounds);
template <class Image>
Func mirror_interior(const Image &source) {
  return mirror_interior(source, detail::bounds_of(source));
}

} // namespace sylvite::BoundaryConditions
