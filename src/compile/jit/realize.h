#pragma once

#include "sylvite/pipeline.h"

namespace sylvite::ir {

/// What `realize` compiles for: the requested target, else that of the last compile_jit, else the environment's.
/// It waits for a compile of this pipeline that is under way.
Target jit_target_of(const Pipeline &pipeline, const Target &requested);

} // namespace sylvite::ir
