// Float intervals hold only while every value on the way is finite: a NaN lies in no interval, and an infinity makes
// NaNs.
#pragma once

#include "arith/analyzer.h"
#include "ir/support.h"

namespace sylvite::ir {

/// Whether a float is finite whatever its variables and the data are.
bool is_always_finite(const Expr &e);

/// A condition under which `value`, and all the floats that it is computed from, are finite over the ranges that
/// `bound` knows. It reads no memory.
Expr finite_over(const Expr &value, Callback<Interval(const Expr &)> bound);

/// The floats that such a condition tests; none for any other condition.
std::vector<Expr> tested_for_finite(const Expr &condition);

} // namespace sylvite::ir
