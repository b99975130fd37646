// Constant folding: the one definition of what each operation computes.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

/// The value of a scalar node whose operands are all constants, or an undefined Expr if it has none at compile time.
Expr fold(const Expr &e);

} // namespace sylvite::ir
