// Turns the Program into one statement, from the outputs inwards: each stage's loops, with the Funcs that are stored
// and computed at each of them, over the regions that bounds inference finds there. Accesses are still by coordinate,
// and Allocates have no layout yet.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void build_loop_nests(Module &module);

} // namespace sylvite::ir
