// Turns the host's Vectorized loops into statements on vectors. It runs after partitioning, so that the interior has no
// guards left to become masks, and before flattening, so that an array inside the loop can gain a dimension of lanes.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void vectorize_loops(Module &module);

} // namespace sylvite::ir
