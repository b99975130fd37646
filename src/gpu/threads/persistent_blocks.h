// gpu_persistent: turns a kernel's grid into a loop, which as many blocks run as the GPU holds at once. A block starts
// with the tile of its own number, and takes each further one from a counter, so tiles of uneven cost even out. The
// counter is a temporary of the call, which a kernel of one thread clears.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

/// Runs after copies are lowered, since their bounds come from the grid, and before `pipeline_rings`, so that a ring
/// can run across the new loop. It leaves a ClaimTile mark for `bind_claims`.
void make_blocks_persistent(Module &module);

} // namespace sylvite::ir
