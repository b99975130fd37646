// A Param that only limits coordinates, as in `where(r < n)`, may be INT32_MAX for "no limit". Bounds move terms from
// one side of a comparison to the other, and that value leaves them no room. So such comparisons use a second scalar,
// which is the Param pulled in from the very ends of an int32. `check_coordinates` checks that this changes no result.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void saturate_limits(Module &module);

/// The Param that `scalar` stands for; undefined unless this pass made it.
Expr saturated_param(const ScalarArgument &scalar);

} // namespace sylvite::ir
