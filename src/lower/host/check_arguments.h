// Fills in Module::entry: the answers to bounds queries, and the checks that make the body's assumptions true.
// It runs once kernels exist, since a device address can be checked only at a launch, and before flattening.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void check_arguments(Module &module);

} // namespace sylvite::ir
