// Turns each `gpu_copy(CopyEngine::TMA)` into tile copies that one thread issues, and gives the launch their tensor
// maps. A load is awaited just before its first reader. It runs after thread fusion and before rings, which move the
// loads ahead of those waits.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void lower_tensor_copies(Module &module);

} // namespace sylvite::ir
