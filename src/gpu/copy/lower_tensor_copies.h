// Turns each `gpu_copy(CopyEngine::TMA)` into tile copies that one thread issues, and gives the launch their tensor
// maps. It runs after thread fusion and before rings, which move the loads ahead. `place_waits` awaits them.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void lower_tensor_copies(Module &module);

} // namespace sylvite::ir
