// Moves the allocation of a temporary down to its first use. With `release_early`, Funcs whose lifetimes do not overlap
// then take turns at the same memory, and a branch that is not taken allocates nothing.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// Moves the Global Allocates outside kernels, though never into a loop.
Stmt allocate_late(const Stmt &s);

} // namespace sylvite::ir
