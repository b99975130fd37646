// The expression simplifier, and its rules by topic. Each rule takes a node without effects whose operands are in
// normal form, and gives an equal expression in normal form.
#pragma once

#include "arith/context.h"
#include "arith/data.h"

namespace sylvite::ir {

/// Takes any expression.
Expr simplify(Context &context, const Expr &e);

/// The same, but the arms of a Select or a Branch keep the clamps that its condition makes needless.
Expr simplify_keeping_clamps(Context &context, const Expr &e);

/// Whether terms may move in and out of a division, a comparison or a Min. That keeps the value only while no new
/// partial sum overflows, which holds for coordinates but not for data that may use all of its type.
bool may_rearrange(Context &context, const Linear &form);

/// `form` in normal form, or `fallback` if its numbers do not fit. Its atoms must be in normal form.
Expr finish_sum(Context &context, Linear form, const Expr &fallback);

/// Of scalar index types.
Expr simplify_product(Context &context, const Expr &e);
Expr simplify_division(Context &context, const Expr &e);
Linear multiply(const Linear &a, const Linear &b);
/// Turns (x / 8) * 8 + x % 8 into x, and the like. Returns whether it changed `form`.
bool recombine_divisions(Context &context, Linear &form);
/// The operands of a product in normal form; any other atom is its own factor.
std::vector<Expr> factors_of(const Expr &atom);
Expr product_of(std::vector<Expr> factors);

/// Of scalars of any type.
Expr simplify_extreme(Context &context, const Expr &e);
Expr simplify_comparison(Context &context, const Expr &e);
/// And, Or and Not.
Expr simplify_logic(Context &context, const Expr &e);
/// The normal form of the negation of a comparison of integers.
Expr opposite_comparison(const Expr &e);

/// Moves arithmetic on Ramps and Broadcasts to their scalars. Gives an undefined Expr if no such rule applies.
Expr simplify_vector(Context &context, const Expr &e);

} // namespace sylvite::ir
