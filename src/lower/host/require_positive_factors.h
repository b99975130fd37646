// A split factor or an alignment that comes from a Param is known only at the call. One below 1 would make loops skip
// points or storage too small, so each becomes a requirement of the pipeline.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void require_positive_factors(Module &module);

} // namespace sylvite::ir
