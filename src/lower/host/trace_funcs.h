// Adds the events that trace_loads, trace_stores and trace_realizations ask for. It needs true coordinates, so it runs
// before storage is folded and sized.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void trace_funcs(Module &module);

} // namespace sylvite::ir
