// Turns bindings and conditions into the facts of a Context's current scope.
#pragma once

#include "arith/context.h"

namespace sylvite::ir {

/// How long facts must hold. A statement may write to memory, so nothing that reads it is learned for one.
enum class Lifetime : uint8_t { Expression, Statement };

void learn_condition(Context &context, const Expr &condition, Lifetime lifetime);

/// What holds inside a loop.
void learn_loop(Context &context, const Expr &variable, const Expr &extent);

/// These take simplified expressions.
void learn_interval(Context &context, const Expr &variable, const Interval &interval);
void learn_definition(Context &context, const Expr &variable, const Expr &value);

/// A quick guess at whether knowing the value of `condition` could make `e` simpler. It spares unrolled code, which has
/// a guard on each statement, from learning and forgetting them all.
bool may_simplify_under(const Expr &e, const Expr &condition);

} // namespace sylvite::ir
