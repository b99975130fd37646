// Where online sums feed the tensor cores, their exponentials are most of what the threads do. This makes each one FMA
// and one instruction of the hardware's. It runs once Funcs are inlined, so that it sees how a value is scaled.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void fuse_exponentials(Module &module);

/// If that pass made `weight`, the part of it for which minus infinity gives a weight of 0; else undefined.
Expr term_of_fused_exponential(const Expr &weight);

} // namespace sylvite::ir
