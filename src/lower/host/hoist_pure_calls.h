// Lifts each call of a pure C function out of the host's loops that it does not depend on, which LLVM cannot do past a
// store or a parallel loop. It runs while the guards of tails still have their marks.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void hoist_pure_calls(Module &module);

} // namespace sylvite::ir
