// require() in a kernel. A trap would spoil the CUDA context for the whole process, so a thread that finds a condition
// false only notes it in global memory. The host waits for the kernel, looks, and fails the call.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void report_requirements(Module &module);

} // namespace sylvite::ir
