// gpu_overlap: moves the last product of a loop's step into the next step. A step has a head, which ends with its
// earlier products; the threads' work on their results; and that last product:
//
//   head(0)  work(0) | head(1) last(0) work(1) | head(2) last(1) work(2) | ... | last(n - 1)
//
// The threads then work while the tensor cores run. The fills of tiles that only the last product reads move with it.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

/// Runs after `pipeline_rings`, which needs each fill in one place, and before the waits are placed.
void overlap_products(Module &module);

} // namespace sylvite::ir
