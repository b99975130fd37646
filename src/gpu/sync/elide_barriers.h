// Keeps a barrier only if, without it, two threads could touch the same bytes, one of them writing, with nothing else
// to order them. It needs the shared offsets and the waits, so it is the last of the passes that synchronize. The
// others stay as marks for the verifier. The target feature no_barrier_elision turns it off.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void elide_barriers(Module &module);

} // namespace sylvite::ir
