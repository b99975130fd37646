// Where online sums feed the tensor cores, their exponentials are most of what the threads do. This makes each one FMA
// and one instruction of the hardware's. It runs once Funcs are inlined, so that it sees how a value is scaled.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void fuse_exponentials(Module &module);

} // namespace sylvite::ir
