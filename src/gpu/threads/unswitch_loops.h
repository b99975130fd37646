// Takes out of a kernel's loops the conditions that do not change in them: a tile's guard, which would keep LLVM from
// lifting loads out of a thread's serial loop, and a Branch on registers, which every unrolled copy would test again.
// It runs after partitioning, which wants guards at their stores, and before unrolling.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void unswitch_loops(Module &module);

} // namespace sylvite::ir
