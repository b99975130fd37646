// gpu_realign: has a kernel copy from, or to, a stand-in for a buffer. The stand-in is aligned as the copy needs. In a
// call whose buffer is too, it is that buffer. Otherwise it is a temporary, which one more kernel fills or empties.
// It runs before copies are lowered, which then find all that they need proved.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void realign_copies(Module &module);

} // namespace sylvite::ir
