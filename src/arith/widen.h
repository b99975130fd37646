// Exact evaluation of index arithmetic, for the checks that refuse a call whose int32 arithmetic would overflow.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

class Widener {
public:
  /// An int32 value computed in int64 all the way down, so that it cannot wrap, and neighbouring indices still differ
  /// by a constant. A condition stays a condition, and compares such values.
  Expr operator()(const Expr &e);

private:
  ExprMap<Expr> done_;
};

} // namespace sylvite::ir
