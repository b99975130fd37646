// Gives each element of a kernel's Register storage that a thread touches a register of its own, so that no size
// threshold further down decides it. An element belongs to the threads that compute it, and only they may read or
// update it, except that the lanes of a warp read each other's gpu_lanes storage by shuffles.
// It runs after unrolling, when an index may depend on nothing but the thread.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void scalarize_registers(Module &module);

} // namespace sylvite::ir
