// Takes each coordinate of a folded dimension modulo its fold. It runs after tracing, which reports true coordinates,
// and before `size_storage`, which then finds the small footprint by itself.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void fold_storage(Module &module);

} // namespace sylvite::ir
