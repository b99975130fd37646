// Arithmetic on plain numbers that cannot overflow: floor division, constant ranges and alignments.
#pragma once

#include <algorithm>
#include <cstdint>

#include "arith/analyzer.h"

namespace sylvite::ir {

/// Holds any sum of two products of int64s.
using Wide = __int128;

/// Both need a positive divisor.
template <class Number>
Number floor_div(Number a, int64_t b) {
  return a / b - (a % b < 0 ? 1 : 0);
}
template <class Number>
int64_t floor_mod(Number a, int64_t b) {
  return static_cast<int64_t>(a % b + (a % b < 0 ? b : 0));
}

/// As the end of a Range, this or its negative means that there is no such end.
constexpr int64_t unbounded = int64_t{1} << 62;

/// An upper end that is no less than `value`.
inline int64_t upper_end(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, 1 - unbounded, unbounded));
}

/// Both ends are included. They may cross, but only in code that never runs.
struct Range {
  int64_t min = -unbounded, max = unbounded;

  static Range between(Wide min, Wide max) { return {-upper_end(-min), upper_end(max)}; }
  static Range point(Wide value) { return between(value, value); }
  /// Every value of an integer type.
  static Range of(Type type);

  bool has_min() const { return min > -unbounded; }
  bool has_max() const { return max < unbounded; }
  bool is_bounded() const { return has_min() && has_max(); }
  bool is_point() const { return min == max; }
  bool is_within(int64_t low, int64_t high) const { return is_bounded() && low <= min && max <= high; }
  /// Whether `type` holds every value in this range, given that `source` does.
  bool fits(Type type, Type source) const;
  /// Whether `type` holds every value in this range.
  bool fits(Type type) const;

  friend bool operator==(const Range &, const Range &) = default;
};

inline Range intersect(Range a, Range b) {
  return {std::max(a.min, b.min), std::min(a.max, b.max)};
}
inline Range unite(Range a, Range b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}
inline Range operator-(Range a) {
  return {-a.max, -a.min};
}
Range operator+(Range a, Range b);
Range operator*(Range a, Range b);
/// Euclidean, and 0 for a divisor of 0, like Op::Div and Op::Mod.
Range operator/(Range a, Range b);
Range operator%(Range a, Range b);

Alignment operator+(Alignment a, Alignment b);
Alignment operator*(Alignment a, Alignment b);
/// Of a value that has one alignment or the other.
Alignment unite(Alignment a, Alignment b);
/// Of a value that has both.
Alignment intersect(Alignment a, Alignment b);

} // namespace sylvite::ir
