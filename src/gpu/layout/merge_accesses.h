// Merges a GPU thread's neighbouring loads, and its neighbouring stores, into aligned accesses of up to 16 bytes.
// It runs after unrolling and flattening, when neighbours are accesses whose indices differ by a constant.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void merge_accesses(Module &module);

} // namespace sylvite::ir
