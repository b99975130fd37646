#include "gpu/sync/hazards.h"

#include <algorithm>

#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// Ages stop here, so that a loop's analysis ends. Too low an age only makes a wait stricter.
constexpr int oldest_age = 24;

} // namespace

class Hazards::Runner {
public:
  Runner(const Hazards &hazards, const SyncPlan &plan, Callback<bool(const Collision &)> on_collision,
         Callback<void(Position, const State &)> on_position)
      : hazards_(hazards), timeline_(hazards.timeline_), plan_(plan), on_collision_(on_collision),
        on_position_(on_position) {}

  bool run_kernel() {
    State state;
    run(0, state);
    // A block's shared memory must outlive the engines that read it.
    require_over({0, true}, state, [&](const Pending &p) {
      return kind_of(p).queue == AsyncQueue::Matrix ||
             (kind_of(p).queue == AsyncQueue::TileStore && !kind_of(p).writes);
    });
    return !has_stopped_;
  }

private:
  using Mark = Instruction::Kind;

  /// Changes each Pending, and drops those for which `change` returns false.
  static void update(State &state, Callback<bool(Pending &)> change) {
    State next;
    for (Pending pending : state) {
      if (change(pending)) {
        next.insert(next.end(), pending);
      }
    }
    state = std::move(next);
  }

  const Effect::Kind &kind_of(const Pending &pending) const { return timeline_.effects()[pending.effect].is; }

  void run(int number, State &state) {
    if (has_stopped_) {
      return;
    }
    const Event &event = timeline_.events()[number];
    const auto replaced = plan_.replaced.find(number);
    const Stmt &s = replaced == plan_.replaced.end() ? event.stmt : replaced->second;
    reach({number, false}, state);
    if (s.defined()) {
      access(number, state);
      order(s, number, state);
      if (!event.children.empty()) {
        run_children(number, state);
      }
    }
    if (event.first_effect < event.effects_end && (event.children.empty() || s.kind() == StmtKind::Produce)) {
      update(state, [&](Pending &p) {
        p.is_in_stage = p.is_in_stage && kind_of(p).pure_stage != number;
        return true;
      });
    }
    reach({number, true}, state);
  }

  void reach(Position position, State &state) {
    if (const auto added = plan_.added.find(position); added != plan_.added.end()) {
      for (const Stmt &s : added->second) {
        order(s, position.event, state);
      }
    }
    on_position_(position, state);
  }

  void run_children(int number, State &state) {
    const Event &event = timeline_.events()[number];
    if (const auto *loop = event.stmt.as<For>()) {
      State after;
      for (size_t known = 0; known != state.size() + 1 && !has_stopped_;) {
        known = state.size() + 1;
        after = state;
        run(event.children[0], after);
        state.insert(after.begin(), after.end());
      }
      if (as_int(loop->extent) > 0) {
        state = std::move(after);
      }
    } else if (event.stmt.kind() == StmtKind::If) {
      State merged = event.children.size() < 2 ? state : State();
      for (int branch : event.children) {
        State taken = state;
        run(branch, taken);
        merged.merge(taken);
      }
      state = std::move(merged);
    } else {
      for (int child : event.children) {
        run(child, state);
      }
    }
    if (const auto *allocate = event.stmt.as<Allocate>()) {
      require_over({event.children[0], true}, state, [&](const Pending &p) { return loads(p, allocate->array); });
    }
  }

  bool loads(const Pending &p, const ArrayRef &array) const {
    return kind_of(p).queue == AsyncQueue::TileLoad && kind_of(p).array->id == array->id;
  }

  void require_over(Position position, const State &state, Callback<bool(const Pending &)> matches) {
    for (const Pending &p : state) {
      if (!has_stopped_ && p.in_flight && !p.is_proxy_view && matches(p)) {
        has_stopped_ = !on_collision_({p, -1, position, ThreadGroup::Thread});
      }
    }
  }

  void order(const Stmt &s, int event, State &state) {
    const auto *instruction = s.as<Instruction>();
    const Mark mark = instruction != nullptr ? instruction->kind : Mark::Other;
    if (const auto *barrier = s.as<Barrier>()) {
      pass_barrier(*barrier, event, state);
    } else if (const auto *commit = s.as<Commit>()) {
      update(state, [&](Pending &p) {
        const bool ages = p.in_flight && !p.is_proxy_view && kind_of(p).queue == commit->queue;
        p.age = ages ? std::min(p.age + 1, oldest_age) : p.age;
        return true;
      });
    } else if (const auto *wait = s.as<Wait>()) {
      end_groups(*wait, state);
    } else if (const auto *ring = s.as<RingStep>()) {
      turn_ring(*ring, event, state);
    } else if (mark == Mark::AwaitFill) {
      // Each thread waits for itself, so no barrier has to follow.
      const ArrayRef array = instruction->operands[0].value.array();
      std::erase_if(state, [&](const Pending &p) { return loads(p, array) && p.slot.value_or(0) == 0; });
    } else if (mark == Mark::SharedFence || mark == Mark::GlobalFence) {
      update(state, [&](Pending &p) {
        const bool is_covered = is_shared(kind_of(p).array->memory) == (mark == Mark::SharedFence);
        p.in_flight = p.in_flight && !(p.is_proxy_view && is_covered);
        return true;
      });
    }
  }

  void pass_barrier(const Barrier &barrier, int event, State &state) const {
    const ThreadGroup group = group_of(barrier);
    int loop = event;
    while (loop >= 0 && timeline_.events()[loop].stmt.kind() != StmtKind::For) {
      loop = timeline_.events()[loop].parent;
    }
    update(state, [&](Pending &p) {
      p.crossed = std::max(p.crossed, std::min(group, ThreadGroup::Block));
      if (barrier.is_elided || timeline_.effects()[p.effect].is_in_registers()) {
        return true;
      }
      if (!p.in_flight) {
        p.ordered = std::max(p.ordered, group);
        const bool is_producers_too = timeline_.roles().producer_reads(*kind_of(p).array);
        return p.ordered < (is_producers_too ? ThreadGroup::BlockAndProducer : ThreadGroup::Block);
      }
      // The last barrier is the best, but not one in a loop that has no part in it: each step would pay.
      const bool is_at_home = loop < 0 || hazards_.repeats(loop, p.effect);
      for (int i = 1; i <= static_cast<int>(group) && kind_of(p).queue != AsyncQueue::TileLoad; i++) {
        p.passed[i] = is_at_home || p.passed[i].event < 0 ? Pending::Passed{event, p.age} : p.passed[i];
      }
      return true;
    });
  }

  void end_groups(const Wait &wait, State &state) const {
    std::vector<Pending> views;
    update(state, [&](Pending &p) {
      const Effect::Kind &kind = kind_of(p);
      if (!p.in_flight || p.is_proxy_view || kind.queue != wait.queue || p.age < wait.pending ||
          (wait.queue == AsyncQueue::TileStore && kind.writes && !wait.ends_writes)) {
        return true;
      }
      p.in_flight = false;
      p.age = -1;
      if (hazards_.needs_proxy_view_[p.effect]) {
        views.push_back({p.effect, p.slot, true, true, p.is_in_stage, -1, p.crossed});
      }
      return kind.array->memory != MemoryType::Register;
    });
    state.insert(views.begin(), views.end());
  }

  void turn_ring(const RingStep &ring, int event, State &state) {
    if (ring.is_end) {
      // Each step awaited its own slot, and no load starts for a step that does not exist.
      std::erase_if(state, [&](const Pending &p) { return loads(p, ring.array); });
    } else {
      require_over({event}, state, [&](const Pending &p) { return loads(p, ring.array) && p.slot == 0; });
    }
    const int slots = timeline_.storage(ring.array).ring_slots;
    update(state, [&](Pending &p) {
      if (p.slot && kind_of(p).array->id == ring.array->id) {
        p.slot = ring.is_end ? std::nullopt : std::optional((*p.slot + slots - 1) % slots);
      }
      return true;
    });
  }

  void access(int number, State &state) {
    const Event &event = timeline_.events()[number];
    for (int index = event.first_effect; index < event.own_end; index++) {
      for (const Pending &earlier : state) {
        if (!has_stopped_ && may_conflict(earlier, index)) {
          const ThreadGroup between = makers(earlier, timeline_.effects()[index]);
          has_stopped_ =
              (earlier.in_flight || earlier.ordered < between) && !on_collision_({earlier, index, {number}, between});
        }
      }
    }
    for (int index = event.first_effect; index < event.own_end; index++) {
      const Effect &effect = timeline_.effects()[index];
      if (effect.is.mark != Mark::ReleaseSlot && (effect.is.queue || !effect.is_in_registers())) {
        state.insert({index, effect.is.slot, effect.is.queue.has_value()});
      }
      if (!effect.is.queue && hazards_.needs_proxy_view_[index]) {
        state.insert({index, effect.is.slot, true, true});
      }
    }
  }

  /// Whether the order of the two matters, whoever makes them.
  bool may_conflict(const Pending &earlier, int index) const {
    const Effect &first = timeline_.effects()[earlier.effect], &second = timeline_.effects()[index];
    if ((!first.is.writes && !second.is.writes) || (earlier.is_proxy_view && !second.uses_async_proxy()) ||
        !hazards_.share_bytes(first, second)) {
      return false;
    }
    if (first.is.array->id != second.is.array->id) {
      return first.is.mark != Mark::AwaitFill && second.is.mark != Mark::AwaitFill;
    }
    if (earlier.slot && second.is.slot && earlier.slot != second.is.slot) {
      return false;
    }
    const bool is_load = second.is.queue == AsyncQueue::TileLoad && second.is.mark != Mark::ReleaseSlot;
    if (is_load && timeline_.storage(second.is.array).is_async) {
      return false; // The release of the slot stood for it.
    }
    if (first.is.mark == Mark::AwaitFill || second.is.mark == Mark::AwaitFill) {
      return is_load; // No refill may end a second phase before a slow thread has seen the first.
    }
    if (first.is.writes && second.is.writes) {
      // The tensor cores take a thread's sums through one product after another in order.
      const bool are_products = first.is.queue == AsyncQueue::Matrix && second.is.queue == AsyncQueue::Matrix;
      const bool is_one_run = first.is.pure_stage && first.is.pure_stage == second.is.pure_stage && earlier.is_in_stage;
      return !are_products && !is_one_run && !(earlier.effect == index && first.is.is_atomic);
    }
    return true;
  }

  ThreadGroup makers(const Pending &earlier, const Effect &later) const {
    const Effect::Kind &first = kind_of(earlier), &second = later.is;
    if (first.is_producers != second.is_producers) {
      return ThreadGroup::BlockAndProducer;
    }
    if (later.is_in_registers() || second.mark == Mark::ReleaseSlot || first.queue == AsyncQueue::TileLoad) {
      return ThreadGroup::Thread;
    }
    if (first.array->id != second.array->id) {
      return ThreadGroup::Block;
    }
    const Timeline::Storage &storage = timeline_.storage(first.array);
    if (earlier.crossed == ThreadGroup::Thread &&
        (storage.is_thread_private || (first.nest != nullptr && first.nest == second.nest))) {
      return ThreadGroup::Thread;
    }
    const ThreadGroup sharers = storage.is_per_warpgroup ? ThreadGroup::Warpgroup : ThreadGroup::Block;
    // Within one run of a stage's loop over threads or warpgroups, each iteration keeps to its own points.
    return first.stage && first.stage == second.stage ? std::min(sharers, earlier.crossed) : sharers;
  }

  const Hazards &hazards_;
  const Timeline &timeline_;
  const SyncPlan &plan_;
  Callback<bool(const Collision &)> on_collision_;
  Callback<void(Position, const State &)> on_position_;
  bool has_stopped_ = false;
};

Hazards::Hazards(const Timeline &timeline) : timeline_(timeline), needs_proxy_view_(timeline.effects().size()) {
  for (const Effect &engine : timeline.effects()) {
    for (size_t i = 0; engine.uses_async_proxy() && i < needs_proxy_view_.size(); i++) {
      const Effect &other = timeline.effects()[i];
      if (!other.uses_async_proxy() && other.is.mark == Instruction::Kind::Other &&
          (engine.is.writes || other.is.writes) && share_bytes(engine, other)) {
        needs_proxy_view_[i] = true;
      }
    }
  }
}

bool Hazards::share_bytes(const Effect &a, const Effect &b) const {
  if (a.is.array->id == b.is.array->id || !is_shared(a.is.array->memory) || !is_shared(b.is.array->memory)) {
    return a.is.array->id == b.is.array->id;
  }
  const Timeline::Storage &first = timeline_.storage(a.is.array), &second = timeline_.storage(b.is.array);
  if (!first.bytes || !second.bytes) {
    return !first.bytes && !second.bytes && first.offset == second.offset;
  }
  const int64_t gap = *as_int(second.offset) - *as_int(first.offset);
  return gap < *first.bytes && -gap < *second.bytes;
}

bool Hazards::repeats(int event, int effect) const {
  const Event &within = timeline_.events()[event];
  const Effect::Kind &kind = timeline_.effects()[effect].is;
  return std::any_of(timeline_.effects().begin() + within.first_effect,
                     timeline_.effects().begin() + within.effects_end, [&](const Effect &other) {
                       return other.is.array->id == kind.array->id && other.is.queue == kind.queue &&
                              other.is.writes == kind.writes;
                     });
}

bool Hazards::run(const SyncPlan &plan, Callback<bool(const Collision &)> on_collision) const {
  const auto ignore = [](Position, const State &) {};
  return Runner(*this, plan, on_collision, ignore).run_kernel();
}

void Hazards::watch(Callback<void(Position, const State &)> on_position) const {
  const auto ignore = [](const Collision &) { return true; };
  Runner(*this, {}, ignore, on_position).run_kernel();
}

} // namespace sylvite::ir
