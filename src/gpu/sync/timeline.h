// A kernel boiled down to what its statements declare: their accesses, by engine and by role, and the operations that
// order them. It decides nothing. The hazard analysis and the verifier each follow it in their own way.
#pragma once

#include <map>

#include "gpu/sync/roles.h"
#include "gpu/sync/thread_privacy.h"

namespace sylvite::ir {

/// Threads that meet at a barrier, or that may share an element. Each group holds the one before.
enum class ThreadGroup : uint8_t { Thread, Warpgroup, Block, BlockAndProducer };

ThreadGroup group_of(const Barrier &barrier);

/// The accesses of one kind to one Array, in a stretch of code that has no synchronization in it.
struct Effect {
  struct Kind {
    ArrayRef array;
    bool writes = false, is_atomic = false;
    /// The engine that makes them, if not the threads themselves.
    std::optional<AsyncQueue> queue = std::nullopt;
    /// AwaitFill looks at a slot's mbarrier. ReleaseSlot stands for the load that the producer may then start.
    Instruction::Kind mark = Instruction::Kind::Other;
    bool is_producers = false;
    /// In a ring, how many slots ahead of the current step.
    std::optional<int> slot = std::nullopt;
    /// The stage of the Array's own Func that makes them, if one does. The language keeps the iterations of a stage's
    /// thread loops apart, unless the schedule says atomic() or allow_race_conditions().
    std::optional<std::string> stage = std::nullopt;
    /// If that stage is pure, and so gives each point one value: the number of its Event, or -1 around the kernel.
    std::optional<int> pure_stage = std::nullopt;
    /// The outermost loop around them that has no barrier in it. All that such a loop computes, one thread does.
    const For *nest = nullptr;

    friend bool operator==(const Kind &, const Kind &) = default;
  };
  Kind is;
  std::vector<PlacedAccess> accesses = {};

  bool is_in_registers() const { return is.array->memory == MemoryType::Register; }
  /// Whether it reaches memory by the path of TMA and wgmma, which a barrier alone does not order with the threads'.
  bool uses_async_proxy() const { return is.queue && is.queue != AsyncQueue::Copy && !is_in_registers(); }
};

/// A statement, numbered in the order in which statements begin.
struct Event {
  Stmt stmt;
  /// -1 for the kernel's body.
  int parent;
  /// None if nothing in it synchronizes. Its Effects are then those of all that it holds.
  std::vector<int> children = {};
  /// Its own Effects are those from `first_effect` to `own_end`, and its children's follow up to `effects_end`.
  int first_effect = 0, own_end = 0, effects_end = 0;
};

/// Just before or just after an Event.
struct Position {
  int event;
  bool is_after = false;

  friend auto operator<=>(const Position &, const Position &) = default;
};

/// Changes to a kernel's synchronization.
struct SyncPlan {
  /// By the Event. An undefined Stmt removes it.
  std::map<int, Stmt> replaced;
  std::map<Position, std::vector<Stmt>> added;
};

class Timeline {
public:
  struct Storage {
    /// As the Allocate has them.
    Expr offset = {};
    std::optional<int64_t> bytes = std::nullopt;
    int ring_slots = 0;
    bool is_per_warpgroup = false, is_thread_private = false, is_async = false;
    Layout layout = {};
    /// Of a ring: the number of the current step, inside its loops.
    Expr step = {};
  };

  /// `enclosing` are the statements around the Launch, outermost first.
  Timeline(const Launch &launch, std::span<const Stmt> enclosing);

  const std::vector<Event> &events() const { return events_; }
  const std::vector<Effect> &effects() const { return effects_; }
  const Storage &storage(const ArrayRef &array) const { return storage_.at(array->id); }
  const Roles &roles() const { return roles_; }

  /// The Address of the Array's slot that is `ahead` of the current step's, or of all of it if it is no ring.
  Expr slot_address(const ArrayRef &array, int ahead) const;
  /// Whether the indices show that no element is touched by one thread through `a` and by another through `b`.
  bool are_private(int a, int b) const;
  /// The Events that match, those in the most loops first, and otherwise in order.
  std::vector<int> innermost_first(Callback<bool(const Stmt &)> matches) const;

  /// The kernel's body with the plan carried out.
  Stmt apply(const SyncPlan &plan) const { return apply(0, plan); }

private:
  class Builder;

  Stmt apply(int number, const SyncPlan &plan) const;

  Roles roles_;
  ThreadPrivacy privacy_;
  std::vector<Event> events_;
  std::vector<Effect> effects_;
  /// By the Array's id.
  std::map<uint64_t, Storage> storage_;
  mutable std::map<std::pair<int, int>, bool> are_private_;
};

/// Replaces each kernel in `s`, and tells `on_kernel` what encloses it.
Stmt map_kernels(const Stmt &s, Callback<Stmt(const Launch &, std::span<const Stmt> enclosing)> on_kernel);

} // namespace sylvite::ir
