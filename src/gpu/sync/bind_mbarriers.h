// Gives each slot that TMA loads an mbarrier that says when it is full. Loads that are `async()` move to a warpgroup of
// their own, which runs the same loops with nothing else in them, and waits on a second mbarrier for each slot to be
// released. It runs last among the GPU passes, since the hazard analysis sees the block as one program.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void bind_mbarriers(Module &module);

} // namespace sylvite::ir
