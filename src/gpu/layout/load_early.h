// In straight-line code that updates global memory in place, starts each load before the stores to other points. The
// assembler cannot tell the rows of a buffer apart, so each step would wait for its own load. It runs after unrolling,
// and before flattening hides the coordinates.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void load_early(Module &module);

} // namespace sylvite::ir
