// A sweep that folds some of its loops into one point, as the sum of a row does. Each thread folds its own registers,
// shuffles combine the lanes, and warps meet in shared memory. Every thread that took part ends with the result.
#pragma once

#include "gpu/layout/sweep.h"

namespace sylvite::ir {

/// `reduced` are the shared loops that the targets of `body` do not move with. `stage` names it for errors.
Stmt reduce_sweep(const Sweep &sweep, const Stmt &body, const std::vector<const For *> &reduced,
                  const std::string &stage, Symbols &symbols);

} // namespace sylvite::ir
