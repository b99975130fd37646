// vprintf, the one function that the driver supplies to kernels.
#pragma once

#include "sim/ptx/kernel.h"

namespace sylvite::sim {

/// Writes to stdout. Its addresses are those of the call's result, format and argument list, all in .param space.
Step run_vprintf(Warp &warp, const Instruction &instruction, Mask active);

} // namespace sylvite::sim
