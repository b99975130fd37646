// Elements of the inputs that bounds depend on, such as an offset from a table. One whose coordinates are fixed for the
// whole call becomes a scalar argument, which is read before the call checks the others.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

/// Does this to the bounds of each RDom.
void load_reduction_bounds(Module &module);

/// `e` with a scalar in place of each such Load. New scalars join the Program's.
Expr with_entry_values(Program &program, const Expr &e);

/// Tells `size_storage` of those elements, so that a bounds query asks for them.
Stmt touch_entry_values(const Program &program);

} // namespace sylvite::ir
