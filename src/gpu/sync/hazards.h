// The one analysis behind every barrier, wait, proxy fence and slot release. It follows each Effect of a Timeline
// forward, around loops and ring slots too, until something orders it, and reports every later Effect that it may
// collide with before that. The passes that place synchronization only choose how to answer.
#pragma once

#include "gpu/sync/timeline.h"

namespace sylvite::ir {

/// An Effect that nothing has ordered yet.
struct Pending {
  /// A barrier that it passed before it was over, and its age there.
  struct Passed {
    int event = -1, age = -1;
    friend auto operator<=>(const Passed &, const Passed &) = default;
  };

  int effect;
  /// In a ring, how many slots ahead of what is now the current step.
  std::optional<int> slot;
  /// Whether its thread has yet to wait for it, or to fence it.
  bool in_flight;
  /// If so, this is a thread's access as TMA and wgmma see it. A proxy fence ends that as a wait ends a copy.
  bool is_proxy_view = false;
  /// Whether the run of its pure stage goes on.
  bool is_in_stage = true;
  /// How many groups were committed after its own; -1 before its own is.
  int age = -1;
  /// The widest barrier that it has come past, elided or not, and the widest real one since it was over.
  ThreadGroup crossed = ThreadGroup::Thread, ordered = ThreadGroup::Thread;
  /// For each ThreadGroup, the best barrier to end it at if that group is to see it.
  std::array<Passed, 4> passed = {};

  friend auto operator<=>(const Pending &, const Pending &) = default;
};

struct Collision {
  const Pending &earlier;
  /// The later Effect, or -1 where the earlier one's slot, storage or kernel ends.
  int effect;
  Position position;
  /// Those who might make the two, as far as the schedule tells. The indices may yet show that one thread makes both.
  ThreadGroup between;
};

class Hazards {
public:
  using State = std::set<Pending>;

  explicit Hazards(const Timeline &timeline);

  /// Reports each pair of Effects, one of them a write, that may touch the same bytes with nothing to order them,
  /// until `on_collision` returns false. Returns whether it got to the end.
  bool run(const SyncPlan &plan, Callback<bool(const Collision &)> on_collision) const;
  /// Reports what may be pending at each Position. It comes to those in loops several times.
  void watch(Callback<void(Position, const State &)> on_position) const;

  /// Whether the Event makes accesses like those of the Effect: to its Array, by its engine.
  bool repeats(int event, int effect) const;

private:
  class Runner;

  bool share_bytes(const Effect &a, const Effect &b) const;

  const Timeline &timeline_;
  /// For each Effect, whether TMA or wgmma may collide with it across the proxies.
  std::vector<bool> needs_proxy_view_;
};

} // namespace sylvite::ir
