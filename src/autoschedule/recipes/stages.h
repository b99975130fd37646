// A kernel for one stage, whatever its pattern of reads and writes.
#pragma once

#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

bool can_be_atomic(const StageNode &stage);

/// Gives each iteration that need not wait for another a thread.
void launch_stage(Draft &draft, const Handle &handle, const StageNode &stage);

} // namespace sylvite::ir
