#pragma once

#include "sylvite/func.h"

namespace sylvite::python {

/// The value of `f[x] += y`. Python goes on to assign it to `f[x]`, which makes the update. After `total = f[x]`,
/// `total += y` assigns it to no Func, and it is just the sum. As an Expr it is undefined if f is, or is a tuple.
struct Accumulation : Expr {
  using Update = Stage (FuncRef::*)(const Tuple &);

  FuncRef target;
  Update update;
  Tuple terms;
};

} // namespace sylvite::python
