// What each statement reads and writes, and by which engine. Every analysis of hazards starts from here, so a new GPU
// operation needs only to declare its accesses.
#pragma once

#include <optional>
#include <set>

#include "ir/stmt.h"
#include "ir/support.h"

namespace sylvite::ir {

struct MemoryAccess {
  /// A Load, or the Address of the first element.
  Expr place;
  bool writes = false;
  bool is_atomic = false;
  /// The engine that makes it. Without one the threads do, and it is over when its statement is.
  std::optional<AsyncQueue> queue = std::nullopt;
  /// How many adjacent elements the thread touches; 0 if threads touch the whole tile together.
  int elements = 1;
};

/// The accesses of `s` itself, without those of the statements in it.
void for_each_own_access(const Stmt &s, Callback<void(const MemoryAccess &)> on_access);

/// The accesses of `s` and all that is in it, in order.
void for_each_access(const Stmt &s, Callback<void(const MemoryAccess &)> on_access);

/// By id.
using ArraySet = std::set<uint64_t>;
ArraySet arrays_read(const Stmt &s);
ArraySet arrays_written(const Stmt &s);
bool reads_any(const Stmt &s, const ArraySet &arrays);
/// A read of one of these may be a shuffle, which every lane must reach.
ArraySet arrays_shared_by_lanes(const Stmt &s);

} // namespace sylvite::ir
