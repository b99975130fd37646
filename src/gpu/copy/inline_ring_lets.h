// Writes the values of the Lets between a ring's storage and its fill into their uses. A fill runs ahead of its step,
// or on threads of its own, so it must load its own page or expert and not use the current step's.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void inline_ring_lets(Module &module);

} // namespace sylvite::ir
