// Indices as plain numbers, at the estimated sizes. They guide choices and prove nothing, so they can be far cheaper
// than the compiler's own bounds.
#pragma once

#include <cmath>
#include <optional>

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// How a Schedule can ask for an extent at run time.
struct ExtentName {
  const FuncContents *func = nullptr;
  /// -1 for a dimension of an output, and otherwise the update whose RVar it is.
  int update = -1;
  int index = 0;
};

/// Both ends are included.
struct Span {
  double min = 0, max = 0;
  /// Whether it is the same in every call.
  bool is_fixed = true;
  /// Whether it rests on a size that nobody gave an estimate for.
  bool is_guess = false;
  ExtentName name = {};

  double extent() const { return std::max(max - min + 1, 1.0); }
  bool is_bounded() const { return std::isfinite(min) && std::isfinite(max); }
};
using Spans = ExprMap<Span>;

Span hull(const Span &a, const Span &b);

/// The sum of multiples of variables and of some value in `offset`, kept between `floor` and `ceiling`.
struct Coordinate {
  struct Step {
    Expr variable;
    /// 0 if the variable moves the coordinate in some other way, within the offset.
    double slope;
  };
  /// In order of fingerprint.
  std::vector<Step> steps = {};
  Span offset = {};
  double floor = -infinity, ceiling = infinity;
  /// Whether it has no rounding, no clamp and no data.
  bool is_affine = true;
  /// Tells apart those that differ in what the numbers leave out.
  uint64_t tag = 0;
  /// Whether the floor and the ceiling are the same in every call.
  bool has_fixed_limits = true;

  static Coordinate of(const Expr &variable) { return {{{variable, 1}}}; }

  double slope(const Expr &variable) const;
  bool uses(const Expr &variable) const;
  bool is_clamped() const { return std::isfinite(floor) || std::isfinite(ceiling); }
  /// Undefined unless it is just one variable.
  Expr as_variable() const;
  /// A variable that `spans` lacks may have any value.
  Span span(const Spans &spans) const;
  /// How many values it covers while each variable takes that many, or else one.
  double extent(const ExprMap<int> &tile) const;
  uint64_t hash() const;
};
using Point = std::vector<Coordinate>;

/// Replaces each variable by its value, or else by its span.
Coordinate compose(const Coordinate &outer, const ExprMap<Coordinate> &values, const Spans &spans);
/// Covers both. Unless their slopes agree, it is a plain span.
Coordinate hull(const Coordinate &a, const Coordinate &b, const Spans &spans);

Coordinate operator+(const Coordinate &a, const Coordinate &b);
Coordinate operator*(Coordinate a, double factor);
/// Some value in `span`, which depends on the variables of `sources` in no way that is known.
Coordinate somewhere_in(const Span &span, const Point &sources);

inline uint64_t hash_of(std::initializer_list<uint64_t> words) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char *>(words.begin()), words.size() * sizeof(uint64_t)});
}

/// If it is one variable over a constant, rounded down, that constant; otherwise 0.
int period_of(const Coordinate &index);
bool moves_with(const Point &at, const Expr &variable);
/// Whether one of the indices is a Var plus an RVar, as those of a convolution's pixels are.
bool slides(const Point &at);

/// How many points a box of these covers.
double points_in(const Point &box, const ExprMap<int> &tile);

} // namespace sylvite::ir
