// Decides whether two accesses to one Array can meet on an element from different threads, by comparing their
// Distributions.
#pragma once

#include "gpu/layout/thread_space.h"
#include "gpu/sync/effects.h"

namespace sylvite::ir {

/// A MemoryAccess with what encloses it in its kernel.
struct PlacedAccess {
  MemoryAccess access;
  /// The loops, as their variables and extents.
  std::vector<Launch::Axis> loops;
  Expr guard;
};

class ThreadPrivacy {
public:
  explicit ThreadPrivacy(const Launch &launch);

  /// True only if no element that one thread touches through `a` is touched by another through `b`, in any iteration.
  bool are_private(const PlacedAccess &a, const PlacedAccess &b) const;

private:
  std::array<Launch::Axis, 3> axes_;
  std::optional<ThreadSpace> threads_;
  /// All that can change within one block.
  ExprSet varying_;
};

} // namespace sylvite::ir
