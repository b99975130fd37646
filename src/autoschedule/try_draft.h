// Asks the compiler whether it accepts a schedule. One kernel's is tried on a copy of just that kernel's Funcs.
#pragma once

#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

/// Why not; empty if it does.
std::string refusal_of(Draft &draft, const Pipeline &pipeline);

/// The same for a whole pipeline's.
std::string refusal_of(const Schedule &schedule, const Pipeline &pipeline, const Machine &machine,
                       bool needs_fixed_sizes);

} // namespace sylvite::ir
