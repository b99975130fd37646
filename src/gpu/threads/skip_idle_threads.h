// A thread past the edge of its tile computes its own Funcs from predicated loads, and then stores nothing. Where it
// makes one point, this has it skip all of that instead, so that partitioning need not make a version for the edge.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void skip_idle_threads(Module &module);

} // namespace sylvite::ir
