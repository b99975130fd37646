// Takes apart the term of a sum that reads running values, and says how the sum is repaired when those move.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// What a term needs to know of the reductions that run beside it.
struct RunningValues {
  /// Whether an expression reads any.
  Callback<bool(const Expr &)> are_read_by;
  /// The term of the maximum that a read is of; undefined for any other expression.
  Callback<Expr(const Expr &)> peak_term;
  /// Throws. The text completes "its term has ...".
  Callback<void(const std::string &)> refuse;
};

struct OnlineTerm {
  /// With `centre_placeholder` for the centre, and without the factor.
  Expr value;
  Repair repair = {};
  /// For an exponential, the read of the maximum. For squares, the value whose mean is the centre.
  Expr pivot = {};
  /// For squares, what the algorithm measures them from.
  Expr origin = {};
  /// The whole sum is multiplied by the first and divided by the second, if they are defined.
  Expr factor = {}, divisor = {};
  /// The term is zero unless all of these hold.
  std::vector<Expr> support = {};
};

Expr centre_placeholder(Type type);

/// `known` hold wherever the term counts.
OnlineTerm take_apart(const Expr &term, std::vector<Expr> known, const RunningValues &running);

/// The conditions without which a value is minus infinity, as a masked logit is.
std::vector<Expr> finite_only_if(const Expr &value);

/// A sum of `count` terms that were measured from `from`, as it would be had they been measured from `to`.
Expr repaired(const Repair &repair, const Expr &sum, const Expr &from, const Expr &to, const Expr &count);

/// The definition that a read of a Func with no updates stands for; undefined for any other expression.
Expr definition_of(const Expr &read);

bool uses_rvars(const Expr &e);

} // namespace sylvite::ir
