// Who runs what. A kernel with an `async()` Func has two roles. The producer, in a warpgroup of its own, starts that
// Func's TMA loads, inside the loops and branches around them. The consumers are the schedule's threads, and run all
// the rest. Both stay in one body until synchronization is settled, so that one analysis sees the order of all they do.
#pragma once

#include "gpu/sync/effects.h"
#include "lower/module.h"

namespace sylvite::ir {

class Roles {
public:
  explicit Roles(const Launch &launch);

  bool has_producer() const { return !loaded_.empty(); }
  bool producer_loads(const Array &array) const { return loaded_.contains(array.id); }
  /// Whether the producer runs `s` or some of what is in it. If so, it evaluates the expressions of `s` itself.
  bool producer_runs(const Stmt &s) const;
  /// For an origin, an extent or a condition. It computes its own copy of what is in registers.
  bool producer_reads(const Array &array) const { return read_.contains(array.id); }

  Stmt producer_part(const Stmt &s) const;
  Stmt consumer_part(const Stmt &s) const;

private:
  bool is_producers_own(const Stmt &s) const;

  ArraySet loaded_, read_, recomputed_;
};

/// Refuses a producer that cannot get the values that it needs. If the consumers compute some of them, the barriers
/// that both roles reach take in the producer too; `elide_barriers` lets it out of those that it does not need.
void assign_roles(Module &module);

} // namespace sylvite::ir
