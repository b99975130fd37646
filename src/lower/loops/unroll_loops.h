// Replaces each Unrolled loop, and each Vectorized loop in a kernel, by copies of its body. It runs after every pass
// that reasons about loops, and before Register arrays are scalarized, which needs constant indices.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void unroll_loops(Module &module);

} // namespace sylvite::ir
