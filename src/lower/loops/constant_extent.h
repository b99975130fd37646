// What unrolling and vectorizing both need of a loop: a constant bound on its extent.
#pragma once

#include "arith/analyzer.h"

namespace sylvite::ir {

/// The most iterations that an Unrolled or Vectorized loop can have. Throws a CompileError if nothing bounds them.
int64_t constant_extent_bound(const For &loop, const Expr &extent, Analyzer &analyzer);

bool has_constant_bound(const Expr &extent, Analyzer &analyzer);

/// Whether HL_PERMIT_FAILED_UNROLL=1 asks for a loop that cannot be unrolled to stay a loop.
bool permits_failed_unroll();

} // namespace sylvite::ir
