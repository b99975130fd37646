// Shares out the loops that `gpu_copy` took over among a block's threads, so that neighbouring threads move
// neighbouring bytes. It runs after thread fusion, which settles how many threads there are.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void spread_copies(Module &module);

} // namespace sylvite::ir
