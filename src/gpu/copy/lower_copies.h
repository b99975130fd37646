// Turns each store to GPUSharedAsync memory into an asynchronous copy, or says which rule it breaks. The wide accesses
// of other `gpu_copy` stages get their alignment here too. It runs once each thread's share of a copy is settled.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void lower_copies(Module &module);

} // namespace sylvite::ir
