// Has the host evaluate each exact quotient, root or library function that is the same for a whole launch. That is
// quicker, and a kernel then sees the very value that the host's bounds were computed from.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void evaluate_on_host(Module &module);

} // namespace sylvite::ir
