// Checks at every compile that each kernel's synchronization is enough, and throws an InternalError if not. It runs
// once nothing more will be placed or elided. It shares with those passes only what the statements declare, and not the
// hazard analysis: it takes one Effect at a time down every path through the kernel.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void verify_kernels(Module &module);

} // namespace sylvite::ir
