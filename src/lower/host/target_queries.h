// Replaces each Expr that asks about the target by its answer. It comes first, so that all passes see constants.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void resolve_target_queries(Module &module);

} // namespace sylvite::ir
