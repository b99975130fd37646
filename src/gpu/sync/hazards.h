// The one analysis behind waits and barriers. A Timeline is a kernel boiled down to its accesses and the operations
// that order them. Running it follows each access forward, around loops too, until something orders it, and reports
// every later access that it may collide with before that.
#pragma once

#include <map>

#include "gpu/sync/thread_privacy.h"

namespace sylvite::ir {

/// The accesses of one kind to one Array, in a stretch of code that has no synchronization in it.
struct Effect {
  ArrayRef array;
  bool writes, is_atomic;
  std::optional<AsyncQueue> queue;
  Access::Order order;
  /// In a ring, how many slots ahead of the current step.
  std::optional<int> slot;
  std::vector<PlacedAccess> accesses = {};

  /// Whether it can collide only with the same thread's work.
  bool is_within_thread() const {
    return order == Access::Order::WithinThread || array->memory == MemoryType::Register;
  }
};

/// An Effect that nothing has ordered yet.
struct Pending {
  int effect;
  /// In a ring, how many slots ahead of what is now the current step.
  std::optional<int> slot;
  /// Whether its engine may still be working on it.
  bool in_flight;
  /// How many groups were committed after its own; -1 before its own is.
  int age = -1;
  /// The last Barrier that it passed while in flight and that all who share its Array meet at, and its age there.
  int barrier = -1, age_at_barrier = -1;
  /// Whether a barrier has ordered it within its own warpgroup.
  bool is_ordered_in_group = false;

  friend auto operator<=>(const Pending &, const Pending &) = default;
};

/// Changes to a kernel's synchronization, by the numbers of its events.
struct SyncPlan {
  std::set<int> removed_barriers;
  /// For each queue, how many groups may stay in flight past a wait just before the event.
  std::map<int, std::map<AsyncQueue, int>> waits;
};

class Timeline {
public:
  struct Collision {
    const Pending &earlier;
    /// The later Effect, and the event that has it.
    int effect, event;
  };
  struct BarrierEvent {
    int event;
    /// How many loops are around it.
    int depth;
  };

  explicit Timeline(const Launch &launch);

  const Effect &effect(int index) const { return effects_[index]; }
  const std::vector<BarrierEvent> &barriers() const { return barriers_; }

  /// Reports each pair of Effects, one of them a write, that may touch the same bytes with nothing to order them,
  /// until `on_collision` returns false. The two may well be by the same thread.
  void run(const SyncPlan &plan, Callback<bool(const Collision &)> on_collision) const;

  /// The kernel's body with the plan carried out.
  Stmt apply(const SyncPlan &plan) const;

private:
  struct Event {
    Stmt stmt;
    int number;
    /// Whether it has no synchronization in it, and so has effects rather than children.
    bool is_work;
    std::vector<int> effects = {};
    std::vector<Event> children = {};
  };
  struct Storage {
    Expr offset;
    std::optional<int64_t> bytes;
    int ring_slots = 0;
    bool is_per_warpgroup = false, is_async = false;
  };
  class Builder;
  class Runner;

  Stmt apply(const Event &event, const SyncPlan &plan) const;

  Event root_;
  std::vector<Effect> effects_;
  std::vector<BarrierEvent> barriers_;
  /// Of the shared Arrays, by id.
  std::map<uint64_t, Storage> storage_;
};

} // namespace sylvite::ir
