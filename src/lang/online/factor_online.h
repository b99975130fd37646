// rfactor for an update that is online. Each partial result is an online reduction with a centre of its own. Their
// merge is one too: it measures each from the centre of all so far, by the same repair.
#pragma once

#include "lang/schedule/rfactor.h"

namespace sylvite::ir {

/// Returns the leader of the partial results. With `reduce`, as for `factor_and_reduce`, the stage folds in just one
/// result, of a Tuple with an element for each reduction.
Func factor_online(const sylvite::Stage &stage, const char *directive,
                   const std::vector<std::pair<RVar, Var>> &preserved,
                   const Callback<std::shared_ptr<FuncContents>(const Partials &)> *reduce = nullptr);

} // namespace sylvite::ir
