// In a kernel, a tile at the edge keeps its full size. The points past the edge are computed but never stored to the
// output, so their reads of anything that was computed further out are predicated, and give zero.
#pragma once

#include "lower/nest/site.h"

namespace sylvite::ir {

/// Makes `read`, a Load in a stage of `function`, happen only at points in `needed`. `values` are the stage's variables
/// in terms of its loops.
Expr read_only_within(const Expr &read, const Function &function, const Stage &stage, const Box &needed,
                      const ExprMap<Expr> &values, Analyzer &analyzer);

/// `read` by a stage of `function`, made for the nearest point whose Vars are in these ranges.
Expr clamped_within(const Expr &read, const Function &function, const ExprMap<Interval> &needed);

/// A Function that is computed for each point may be read along a diagonal. A point past the edge would then reach a
/// corner of its region that no real point does, so such reads are clamped to what is needed at the kernel's `entry`.
/// `read` is one of the stage's Loads of `source`.
Expr clamped_if_diagonal(const Expr &read, int source, StageId stage, const Program &program, const CallGraph &graph,
                         const Regions &entry);

/// Whether a condition of a stage is what `rfactor` has made of a split's guard.
inline bool is_tail(const Expr &condition) {
  return condition.op() == Op::Likely && !condition->reads_memory;
}

/// Whether `bound` keeps the Function from growing to cover its readers' whole tiles.
bool has_fixed_bounds(const Function &function);

/// Whether `value` is 0 wherever all of its reads are predicated off.
bool is_zero_filled(const Expr &value, Analyzer &analyzer);

/// The terms that a reduction's last step would add past its end, where `guard` is false.
struct PastTheEnd {
  Expr guard;
  /// For a read of a Func that is computed in the kernel, the region that is; else null.
  Callback<const Box *(const Expr &)> staged_region;
  /// If that Func is a copy, the region outside which it holds zeros; else null.
  Callback<const Box *(const Expr &)> filled_region;
  Analyzer &analyzer;
  /// The variable along k of a `tile_matmul`, if it is one. It is then enough that one factor of a product is zero.
  Expr depth;

  /// A value to store to `target` that needs no guard; undefined if there is none.
  Expr without_guard(const Expr &target, const Expr &value) const;

private:
  void sort_factors(const Expr &e, Expr &moving, Expr &scale) const;
  bool is_covered(const Expr &read) const;
  bool is_zero(const Expr &term) const;
  Expr masked(const Expr &value, const Expr &otherwise) const;
};

} // namespace sylvite::ir
