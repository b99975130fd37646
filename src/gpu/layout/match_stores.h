// Sees the innermost statement of a stage as the user wrote it: one store for each element of a Tuple.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

struct GuardedStores {
  Expr guard;
  /// Each value reads the old values of all. Empty if the statement is anything else.
  std::vector<Store> stores;
};

GuardedStores match_stores(const Stmt &s);

} // namespace sylvite::ir
