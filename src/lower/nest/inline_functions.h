// Substitutes each pure Func that has no compute level into its consumers. It comes first, so that every Load that
// later passes see is a read of memory.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void inline_functions(Module &module);

} // namespace sylvite::ir
