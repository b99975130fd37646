// A thread past the edge of its tile computes its own Funcs from predicated loads, and then stores nothing. Where it
// makes one point or walks one column, this has it skip all of that instead. Partitioning then need not make a version
// for the edge, in which the last block would test each step of a long loop.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void skip_idle_threads(Module &module);

} // namespace sylvite::ir
