// Gives a kernel a second version for the usual call, in which rows are dense, start at coordinate 0, and are aligned
// for the widest access that the kernel's unrolled loops allow. The call picks it. It runs after the passes that place
// synchronization, which both versions share, and before partitioning, which then has fewer edges to handle.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void add_dense_versions(Module &module);

} // namespace sylvite::ir
