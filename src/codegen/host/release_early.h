// Marks the point after a temporary's last use, so that a long chain of stages holds only the few that are live.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// Marks the Global Allocates outside kernels. A mark is in no loop or branch that its Allocate is not in.
Stmt release_early(const Stmt &s);

/// The Array that `s` releases, or null if it is not a mark.
ArrayRef released_array(const Stmt &s);

} // namespace sylvite::ir
