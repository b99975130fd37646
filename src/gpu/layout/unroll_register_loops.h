// A register has no address, so a serial loop that walks over Register storage in a kernel is marked to be unrolled.
// It runs before partitioning, which would give that loop an extent that is not constant.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void unroll_register_loops(Module &module);

} // namespace sylvite::ir
