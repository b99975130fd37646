// The innermost statement of a stage: its stores, under its predicate.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// Stores `values` to `arrays` at `coordinates`, evaluating all of them before the first is written. Where a value is
/// undefined nothing is stored, and an Address marks the point as touched.
Stmt make_stores(const std::vector<ArrayRef> &arrays, const std::vector<Expr> &coordinates,
                 const std::vector<Expr> &values, bool atomic, Symbols &symbols);

} // namespace sylvite::ir
