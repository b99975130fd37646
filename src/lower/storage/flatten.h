// Gives each Load and Address one index, in elements, and each Load the alignment that can be proved for it.
// It runs late because every pass before it reasons better about coordinates than about addresses.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void flatten(Module &module);

} // namespace sylvite::ir
