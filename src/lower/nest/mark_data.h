// Keeps the simplifier from regrouping int32 and int64 values whose partial sums could then overflow, as a - b < c does
// when it becomes a < b + c. Coordinates are left free. It runs after `bound_indices`, which copies values into them.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void mark_data(Module &module);

} // namespace sylvite::ir
