// The factors of the products that an update sums.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// For each tuple element, what the update adds to or takes from its old value. Empty unless all have that form.
std::vector<Expr> summed_terms(const FuncContents &func, const Definition &update);

/// Those of all the terms, each once, and without the casts that widen them. It looks into unscheduled Funcs that are
/// themselves products or such casts.
std::vector<Expr> factors_of(const FuncContents &func, const Definition &update);

/// The update's RVars and then its Vars, of those that `e` uses.
std::vector<Expr> variables_in(const Expr &e, const FuncContents &func, const Definition &update);

} // namespace sylvite::ir
