// Makes edges and tails cost nothing in the interior, by giving the usual case that Likely marks name a copy of the
// code without them. It runs after the GPU passes, which want one copy of each stage and decide where barriers are, and
// before unrolling and vectorizing, which would hide the loops that it reasons over. No Likely mark remains.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void partition_loops(Module &module);

} // namespace sylvite::ir
