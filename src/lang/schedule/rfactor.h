// rfactor as a step of other directives, which combine the partial results in a way of their own.
#pragma once

#include <functional>

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

using Values = std::vector<Expr>;

/// The Func of partial results. Its last dimension is the new one.
struct Partials {
  FuncContents &func;
  /// The partial result of two groups of iterations together. Ties go as they would in the original order.
  std::function<Values(const Values &earlier, const Values &later)> combine;
  /// If `func` only gathers the results of an online reduction: that one's leader.
  FuncContents *source = nullptr;
};

/// Throws what `factor_plainly` would.
void check_factoring(const sylvite::Stage &stage, const char *directive,
                     const std::vector<std::pair<RVar, Var>> &preserved);
/// `rfactor`, with no regard to followers.
Func factor_plainly(const sylvite::Stage &stage, const char *directive,
                    const std::vector<std::pair<RVar, Var>> &preserved);

/// Like `rfactor`, but `reduce` makes a Func that has all the partial results combined at coordinate 0 of the last
/// dimension. The stage folds in just that one, in a loop over `r` of one iteration.
void factor_and_reduce(const sylvite::Stage &stage, const char *directive, const RVar &r, const Var &var,
                       Callback<std::shared_ptr<FuncContents>(const Partials &)> reduce);

} // namespace sylvite::ir
