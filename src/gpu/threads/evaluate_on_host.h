// Has the host evaluate what is the same for a whole launch: origins, strides, quotients and math on Params. That is
// quicker, and a kernel then sees the very value that the host's bounds were computed from. A division by such a value
// becomes a product. It runs last, since its variables hide what other passes would prove things from.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void evaluate_on_host(Module &module);

} // namespace sylvite::ir
