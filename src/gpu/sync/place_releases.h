// Hands each slot of an `async()` Func back to the producer at the first place where the consumers are done with it.
// The tensor cores may go on reading a slot into the next step, and to wait for them would leave them idle. Such a slot
// goes back in that step, and the last one after the loop.
#pragma once

#include "gpu/sync/timeline.h"

namespace sylvite::ir {

/// Returns the kernel's body. It should have its other waits already, and still needs those of the releases.
Stmt place_releases(const Timeline &timeline);

} // namespace sylvite::ir
