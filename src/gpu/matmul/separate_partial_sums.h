// Gives the products of one tile sums of their own, which the threads then add to the total. That keeps the bits that
// the tensor cores would drop from a long sum of float8 or split float32 products, and lets a scale that is the same
// throughout the tile be applied once. It runs just before `lower_tile_matmuls`, which then sees plain products.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void separate_partial_sums(Module &module);

} // namespace sylvite::ir
