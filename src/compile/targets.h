// From the target that the user asks for to the one that is compiled for.
#pragma once

#include "sylvite/target.h"

namespace sylvite::ir {

/// The environment's JIT target in place of the unknown one.
Target or_environment(const Target &target);

/// Throws unless Sylvite can compile for the target and honours all its features.
void check_supported(const Target &target);

/// The target for code that runs in this process. With CUDA and no capability, it takes the device's.
Target for_this_machine(const Target &requested);

} // namespace sylvite::ir
