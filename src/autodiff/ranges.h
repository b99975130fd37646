// What derivatives need to know of coordinates: their ranges, and what follows from those and from conditions on them.
#pragma once

#include <map>

#include "arith/analyzer.h"
#include "lang/schedule/func_contents.h"

namespace sylvite::ir::autodiff {

/// A variable that a definition runs over.
struct Axis {
  Expr variable;
  Interval range;
  /// Whether it was a dimension of a Func, and not an RVar.
  bool is_pure = false;
};
/// Innermost first.
using Axes = std::vector<Axis>;

/// An Axis whose variable nothing else has.
Axis new_axis(const Interval &range, bool is_pure = false);
/// One for each dimension.
Axes axes_over(const Box &box);
std::vector<Expr> variables_of(const Axes &axes);
bool uses_axes(const Expr &e, const Axes &axes);
ExprMap<Interval> ranges_of(const Axes &axes);
ExprMap<Expr> pair_up(const std::vector<Expr> &variables, const std::vector<Expr> &values);

/// Puts their constraints in the place of buffers' mins and extents, so that sizes which must be equal look equal.
Expr with_constraints(const Expr &e);

/// Whether `e` is integer arithmetic that reads nothing and does not count on wrapping, so that it may be rearranged.
bool is_coordinate_arithmetic(const Expr &e);

/// An Analyzer that knows the ranges of some axes and of Params, and that no extent is negative.
class Knowledge {
public:
  /// With `Buffers::NotEmpty`, a clamp to a buffer's bounds is known to stay within them, and an extent is a divisor.
  enum class Buffers : uint8_t { Any, NotEmpty };

  explicit Knowledge(const Axes &axes = {}, Buffers buffers = Buffers::Any);

  void assume(const Expr &condition);
  Expr simplify(const Expr &e);
  bool proves(const Expr &condition);
  Interval bounds(const Expr &e, const ExprMap<Interval> &ranges);
  Box hull(const Box &a, const Box &b);
  Expr extent(const Interval &range) { return simplify(range.max - range.min + 1); }

private:
  void meet(const Expr &e);

  Buffers buffers_;
  ExprSet met_;
  Analyzer analyzer_;
  ScopeStack scopes_;
};

/// The conditions, with each `&&` taken apart.
std::vector<Expr> split_conditions(const std::vector<Expr> &conditions);

/// Moves each condition that compares one axis with something fixed into that axis's range. A range may become empty,
/// and its ends then lie outside the old one.
void narrow_axes(Axes &axes, std::vector<Expr> &conditions);

/// Clamps the reads in `e` that only the conditions keep within bounds, so that it can be evaluated where they fail.
Expr with_safe_reads(const Expr &e, const Axes &axes, const std::vector<Expr> &conditions);

/// Bounds indices, with the help of what the Funcs that they read can hold.
class IndexBounds {
public:
  /// Either end may be undefined.
  Interval of(const Expr &index, const Axes &axes, const std::vector<Expr> &conditions = {});

private:
  Interval of_values(const FuncContents &func, size_t element);

  std::map<std::pair<uint64_t, size_t>, Interval> values_;
};

} // namespace sylvite::ir::autodiff
