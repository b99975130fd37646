// Turns the loops given to `tile_matmul` into tensor core instructions: wgmma on sm_90, and elsewhere mma.sync with
// ldmatrix. It swizzles their operands, and gives the stages around the sums their thread loops. It runs before thread
// fusion, so that all the later passes see only ordinary threads, registers and declared effects.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void lower_tile_matmuls(Module &module);

} // namespace sylvite::ir
