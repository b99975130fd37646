// Spells out the synchronization that the verifier has passed, and decides none. Each slot that TMA loads gets an
// mbarrier that says when it is full, and if it is `async()` a second that says when it is released. The producer's
// part of the body goes to a warpgroup of its own, and the barriers that were elided go.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void bind_mbarriers(Module &module);

} // namespace sylvite::ir
