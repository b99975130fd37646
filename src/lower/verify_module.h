// Checks a Module's IR between passes, so that a fault is reported by the pass that made it.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

/// Throws an InternalError that shows the first ill-formed statement or expression. Until there are loops, it
/// checks the definitions.
void verify(const Module &module);

} // namespace sylvite::ir
