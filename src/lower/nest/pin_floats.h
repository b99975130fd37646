// Makes float arithmetic plain IEEE where its last bit could decide an integer. All that reaches a coordinate then has
// one value in the host's bounds and in a kernel's accesses, and a quotient or a root that is rounded to an integer is
// exact. It follows values through Funcs and runs before inlining, so that no schedule changes what it does.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void pin_floats(Module &module);

} // namespace sylvite::ir
