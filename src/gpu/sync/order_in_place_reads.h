// Where an output may be an input, keeps a barrier between a block's reads and its stores, unless the stored value
// itself orders them. It runs after elide_barriers, to which the two are different Arrays.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void order_in_place_reads(Module &module);

} // namespace sylvite::ir
