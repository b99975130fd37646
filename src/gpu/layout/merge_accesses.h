// Merges a GPU thread's neighbouring loads, and its neighbouring stores, into aligned accesses of up to 16 bytes.
// Atomic additions of floats merge likewise, as far as the generation allows.
// It runs after unrolling and flattening, when neighbours are accesses whose indices differ by a constant.
#pragma once

#include "lower/module.h"
#include "tables/generations.h"

namespace sylvite::ir {

/// The most that one atomic addition to global memory can take of such elements.
int widest_atomic_bytes(Type type, const Generation &gpu);

void merge_accesses(Module &module);

} // namespace sylvite::ir
