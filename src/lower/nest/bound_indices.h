// Writes into each index what the algorithm tells about it, so that bounds inference need look nowhere else: the clamps
// of safe_indices.h, and the limits that `where` sets. It runs once Funcs are inlined.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void bound_indices(Module &module);

} // namespace sylvite::ir
