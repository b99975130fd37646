// Copies of the small sources that a kernel of patches reads many times over.
#pragma once

#include "autoschedule/recipes/patches/tile_shape.h"

namespace sylvite::ir {

/// To shared memory, for each block.
void copy_table(Draft &draft, FuncNode &table, const Term &block, int threads);

/// If all threads read the same entry. The copy costs a launch, so it takes a long kernel to gain.
bool keep_in_constant_bank(Draft &draft, const Group &group, const Member &source);

/// If each thread would otherwise read a cache line of its own, in every step of a sum.
bool repack_weights(Draft &draft, const Group &group, const TileShape &shape, const Member &source);

} // namespace sylvite::ir
