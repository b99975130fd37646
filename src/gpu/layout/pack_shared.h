// Gives each shared allocation its offset in the block's shared memory. Two may overlap if a barrier lies between the
// last use of one and the first of the other. It runs while every such barrier is still there, and before waits and
// barriers are settled, since those must then respect the overlaps.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void pack_shared(Module &module);

} // namespace sylvite::ir
