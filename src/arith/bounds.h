// Symbolic interval arithmetic, for expressions of any scalar type.
#pragma once

#include "arith/context.h"

namespace sylvite::ir {

/// As Analyzer::bounds and Analyzer::hull.
Interval bounds_of(Context &context, const Expr &e, const ExprMap<Interval> &ranges, Floats floats = Floats::Any);
Interval hull_of(Context &context, const Interval &a, const Interval &b);

} // namespace sylvite::ir
