// Turns "each point that reads p adds to p's adjoint" into "each point of p's adjoint sums the points that read it", by
// solving the read's indices for the reader's variables.
#pragma once

#include "autodiff/ranges.h"

namespace sylvite::ir::autodiff {

/// adjoint(index) += value, at each point of the axes where the conditions hold.
struct Contribution {
  Axes axes;
  std::vector<Expr> index, conditions;
  Expr value;
  /// The read whose adjoint this is, if there is one.
  Expr read = {};
  /// More conditions: those of a `where`. Unlike the others, they may be all that keeps a read within bounds.
  std::vector<Expr> predicate = {};
  /// Whether it touches so few points that it should be an update, and not a term at every point.
  bool is_sparse = false;
};

/// The same sum, in which each index that could be solved is the adjoint's own variable, and fewer axes are left.
/// `own` has those variables, with the region in which the result is right. No read goes further than it did.
Contribution invert(const Contribution &contribution, const Axes &own);

} // namespace sylvite::ir::autodiff
