// A mask on a tile of sums compares one row with many columns, each a constant from the first. This has all of those
// compare their constant with one distance, so that no register holds a column. It runs last, since the simplifier
// would undo it.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void share_mask_distances(Module &module);

} // namespace sylvite::ir
