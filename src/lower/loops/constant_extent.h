// What unrolling and vectorizing both need of a loop: a constant bound on its extent.
#pragma once

#include "arith/analyzer.h"

namespace sylvite::ir {

/// The most iterations that an Unrolled or Vectorized loop can have. Throws a CompileError if nothing bounds them.
int64_t constant_extent_bound(const For &loop, const Expr &extent, Analyzer &analyzer);

} // namespace sylvite::ir
