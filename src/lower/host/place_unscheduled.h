// A stage with no GPU schedule runs on the host, and its values then cross to the device and back. An initialization
// that a kernel updates gets a kernel of its own, and any other such stage a warning. A reduction of the sums of a
// tile_matmul gets their place. It runs once Funcs are inlined.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void place_unscheduled(Module &module);

} // namespace sylvite::ir
