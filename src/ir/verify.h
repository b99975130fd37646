// Checks that a statement is well formed: types agree, names are in scope and bound once, accesses have the right
// number of indices, and each statement is on a processor that can run it.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// What is bound around a statement.
struct Bindings {
  ExprSet variables;
  /// The number of dimensions of each Array, by id.
  std::unordered_map<uint64_t, size_t> arrays;
  /// Until storage has a size, an Allocate has no layout and may have no memory type. These are the dimensions of
  /// such Arrays.
  std::unordered_map<uint64_t, size_t> unsized;
};

/// Throws an InternalError that shows the first fault.
void verify(const Stmt &s, Bindings bindings);

} // namespace sylvite::ir
