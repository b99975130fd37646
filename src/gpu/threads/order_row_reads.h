// Where an output may be an input whose rows a block reads first, keeps a barrier between those reads and its stores.
// It runs after elide_barriers, to which the two are different Arrays. A tree of several warps has such a barrier
// anyway.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void order_row_reads(Module &module);

} // namespace sylvite::ir
