// Bounds a linear form by a constant: replaces its atoms one at a time, innermost first, with their symbolic bounds,
// so that terms cancel before they are bounded. The search has a fixed budget.
#pragma once

#include "arith/context.h"

namespace sylvite::ir {

bool proves_at_most_zero(Context &context, const Linear &form);
/// Of two integer expressions in normal form.
bool proves_at_most(Context &context, const Expr &a, const Expr &b);

/// Improves on a range of `form` that is already known.
Range tighten(Context &context, const Linear &form, Range known);

/// Forms that bound one atom from one side by being at most 0.
struct Limits {
  std::vector<Linear> forms;
  /// Whether only one of them is sure to hold, and not each.
  bool are_alternatives = false;
};

/// What the operation of an atom, or the value of a Let variable, says about its upper (`sign` 1) or lower (-1) end.
Limits limits_of(Context &context, const Expr &atom, int sign);

/// The term whose variables were bound last. `form` must have one.
const Linear::Term &innermost_term(Context &context, const Linear &form);

/// How many numbers around 0 a form skips because of its alignment.
struct Slack {
  /// It is never in (-below, 0], nor in (0, above].
  int64_t below = 0, above = 0;
};
Slack alignment_slack(Context &context, const Linear &form);

/// Divides `form <= 0` by the common factor of its coefficients, which keeps its meaning.
void reduce_inequality(Linear &form);

} // namespace sylvite::ir
