// Asks the compiler whether it accepts one kernel's schedule, on a copy of just that kernel's Funcs.
#pragma once

#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

/// Why not; empty if it does.
std::string refusal_of(Draft &draft, const Pipeline &pipeline);

} // namespace sylvite::ir
