#include "gpu/sync/hazards.h"

#include <algorithm>

#include "arith/analyzer.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Ages stop here, so that a loop's analysis ends. Too low an age only makes a wait stricter.
constexpr int oldest_age = 24;

bool synchronizes(const Stmt &s) {
  return s.kind() == StmtKind::Barrier || s.kind() == StmtKind::Commit || s.kind() == StmtKind::Wait ||
         s.kind() == StmtKind::RingStep;
}

bool has_synchronization(const Stmt &s) {
  return contains(s, [](const Stmt &inner) { return synchronizes(inner); });
}

} // namespace

class Timeline::Builder {
public:
  Builder(Timeline &timeline, const Launch &launch) : timeline_(timeline), written_(arrays_written(launch.body)) {
    for_each_access(launch.body, [&](const Access &access) {
      if (access.queue && access.place.array()->memory == MemoryType::Register) {
        sums_in_flight_.insert(access.place->entity->id);
      }
    });
  }

  Event build(const Stmt &s) {
    Event event{s, next_number_++, !has_synchronization(s)};
    if (s.kind() == StmtKind::Barrier) {
      timeline_.barriers_.push_back({event.number, static_cast<int>(loops_.size())});
    }
    if (event.is_work) {
      gather(s, event);
    } else {
      add_own_accesses(s, event);
      within(s, [&](const Stmt &child) { event.children.push_back(build(child)); });
    }
    return event;
  }

private:
  void gather(const Stmt &s, Event &event) {
    add_own_accesses(s, event);
    within(s, [&](const Stmt &child) { gather(child, event); });
  }

  void within(const Stmt &s, Callback<void(const Stmt &)> on_child) {
    if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && is_shared(allocate->array->memory)) {
      Expr bytes = analyzer_.simplify(element_count(allocate->layout) * allocate->array->type.bytes());
      timeline_.storage_[allocate->array->id] = {allocate->offset, as_int(bytes), allocate->ring_slots,
                                                 allocate->is_per_warpgroup, allocate->is_async};
    }
    if (const auto *allocate = s.as<Allocate>()) {
      layouts_[allocate->array->id] = allocate->layout;
    }
    const auto *loop = s.as<For>();
    const auto *branch = s.as<If>();
    if (loop != nullptr) {
      loops_.push_back({loop->variable, loop->extent});
    }
    Expr outer = guard_;
    for_each_child(s, [&](const Stmt &child) {
      guard_ = branch != nullptr && child.same_as(branch->then_case) && !child.same_as(branch->else_case)
                   ? outer && branch->condition
                   : outer;
      on_child(child);
    });
    guard_ = outer;
    if (loop != nullptr) {
      loops_.pop_back();
    }
  }

  void add_own_accesses(const Stmt &s, Event &event) {
    for_each_own_access(s, [&](const Access &access) {
      ArrayRef array = access.place.array();
      bool is_in_memory = is_shared(array->memory) || array->memory == MemoryType::Global;
      // An async() load is another program's, which mbarriers alone keep in step with this one.
      bool is_producers = access.order == Access::Order::ByMbarrier && timeline_.storage_.at(array->id).is_async;
      if (!(is_in_memory ? written_ : sums_in_flight_).contains(array->id) || is_producers) {
        return;
      }
      std::span<const Expr> indices = indices_of(access.place);
      std::optional<int> slot;
      if (!indices.empty() && indices.back().op() == Op::RingSlot) {
        slot = static_cast<int>(*as_int(indices.back()[1]));
      }
      std::vector<Effect> &effects = timeline_.effects_;
      auto same = std::ranges::find_if(event.effects, [&](int index) {
        const Effect &effect = effects[index];
        return effect.array->id == array->id && effect.writes == access.writes &&
               effect.is_atomic == access.is_atomic && effect.queue == access.queue && effect.slot == slot &&
               effect.order == access.order;
      });
      if (same == event.effects.end()) {
        same = event.effects.insert(same, static_cast<int>(effects.size()));
        effects.push_back({array, access.writes, access.is_atomic, access.queue, access.order, slot});
      }
      effects[*same].accesses.push_back(placed(access));
    });
  }

  /// An access to several elements is a loop over them.
  PlacedAccess placed(const Access &access) {
    PlacedAccess result{access, loops_, guard_};
    if (access.elements > 1) {
      const auto &dimensions = layouts_.at(access.place->entity->id).dimensions;
      auto dense = std::ranges::find_if(dimensions, [](const auto &d) { return is_constant(d.stride, 1); });
      std::vector<Expr> indices(indices_of(access.place).begin(), indices_of(access.place).end());
      Expr &index = indices.at(dense - dimensions.begin());
      index = index + element_;
      result.access.place = with_indices(access.place, std::move(indices));
      result.loops.push_back({element_, access.elements});
    }
    return result;
  }

  Timeline &timeline_;
  ArraySet written_, sums_in_flight_;
  Analyzer analyzer_;
  std::map<uint64_t, Layout> layouts_;
  std::vector<Launch::Axis> loops_;
  Expr guard_ = boolean(true);
  Expr element_ = make_node(Op::Variable, Int(32), {}, 0, std::make_shared<Entity>("element", id_of_text("element")));
  int next_number_ = 0;
};

class Timeline::Runner {
public:
  using State = std::set<Pending>;

  Runner(const Timeline &timeline, const SyncPlan &plan, Callback<bool(const Collision &)> on_collision)
      : timeline_(timeline), plan_(plan), on_collision_(on_collision) {}

  void run(const Event &event, State &state) {
    if (has_stopped_) {
      return;
    }
    if (auto waits = plan_.waits.find(event.number); waits != plan_.waits.end()) {
      for (auto [queue, pending] : waits->second) {
        wait({queue, pending}, state);
      }
    }
    work(event, state);
    if (!event.is_work) {
      step(event, state);
    }
  }

private:
  /// Changes each Pending, and drops those for which `change` returns false.
  static void update(State &state, Callback<bool(Pending &)> change) {
    State next;
    for (Pending pending : state) {
      if (change(pending)) {
        next.insert(pending);
      }
    }
    state = std::move(next);
  }

  const Effect &effect_of(const Pending &pending) const { return timeline_.effects_[pending.effect]; }

  void step(const Event &event, State &state) {
    const Stmt &s = event.stmt;
    if (const auto *barrier = s.as<Barrier>()) {
      if (!plan_.removed_barriers.contains(event.number)) {
        pass_barrier(*barrier, event.number, state);
      }
    } else if (const auto *commit = s.as<Commit>()) {
      update(state, [&](Pending &p) {
        p.age = p.in_flight && effect_of(p).queue == commit->queue ? std::min(p.age + 1, oldest_age) : p.age;
        return true;
      });
    } else if (s.kind() == StmtKind::Wait) {
      wait(*s.as<Wait>(), state);
    } else if (const auto *ring = s.as<RingStep>()) {
      update(state, [&](Pending &p) {
        if (p.slot && std::ranges::find(ring->arrays, effect_of(p).array) != ring->arrays.end()) {
          int slots = timeline_.storage_.at(effect_of(p).array->id).ring_slots;
          p.slot = (*p.slot + slots - 1) % slots;
        }
        return true;
      });
    } else if (s.kind() == StmtKind::For) {
      repeat(event, state);
    } else if (s.kind() == StmtKind::If) {
      State merged = event.children.size() < 2 ? state : State();
      for (const Event &branch : event.children) {
        State taken = state;
        run(branch, taken);
        merged.merge(taken);
      }
      state = std::move(merged);
    } else {
      for (const Event &child : event.children) {
        run(child, state);
      }
      // The next ring in this storage starts again from slot 0.
      if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && allocate->ring_slots > 0) {
        update(state, [&](Pending &p) {
          p.slot = effect_of(p).array == allocate->array ? std::nullopt : p.slot;
          return true;
        });
      }
    }
  }

  void repeat(const Event &loop, State &state) {
    State after;
    for (size_t known = 0; known != state.size() + 1 && !has_stopped_;) {
      known = state.size() + 1;
      after = state;
      run(loop.children.at(0), after);
      state.insert(after.begin(), after.end());
    }
    if (as_int(loop.stmt.as<For>()->extent) > 0) {
      state = std::move(after);
    }
  }

  void pass_barrier(const Barrier &barrier, int number, State &state) const {
    update(state, [&](Pending &p) {
      auto storage = timeline_.storage_.find(effect_of(p).array->id);
      bool is_per_warpgroup = storage != timeline_.storage_.end() && storage->second.is_per_warpgroup;
      if (!p.in_flight) {
        p.is_ordered_in_group = true;
      } else if (barrier.threads == 0 || is_per_warpgroup) {
        p.barrier = number;
        p.age_at_barrier = p.age;
      }
      return p.in_flight || barrier.threads != 0;
    });
  }

  void wait(const Wait &wait, State &state) const {
    update(state, [&](Pending &p) {
      if (p.in_flight && effect_of(p).queue == wait.queue && p.age >= wait.pending) {
        p = {p.effect, p.slot, false, -1, p.barrier, p.age_at_barrier};
      }
      return true;
    });
  }

  void work(const Event &event, State &state) {
    for (int index : event.effects) {
      for (const Pending &earlier : state) {
        if (!has_stopped_ && may_collide(earlier, index)) {
          has_stopped_ = !on_collision_({earlier, index, event.number});
        }
      }
    }
    for (int index : event.effects) {
      const Effect &effect = timeline_.effects_[index];
      if (effect.order == Access::Order::ByBarriers && (effect.queue || !effect.is_within_thread())) {
        state.insert({index, effect.slot, effect.queue.has_value()});
      }
    }
  }

  bool may_collide(const Pending &earlier, int index) const {
    const Effect &first = effect_of(earlier);
    const Effect &second = timeline_.effects_[index];
    if ((!first.writes && !second.writes) || (earlier.effect == index && first.is_atomic)) {
      return false;
    }
    // The tensor cores take a thread's sums through one product after another in order.
    if (second.is_within_thread() && (!earlier.in_flight || first.queue == second.queue)) {
      return false;
    }
    auto a = timeline_.storage_.find(first.array->id);
    auto b = timeline_.storage_.find(second.array->id);
    if (a == timeline_.storage_.end() || b == timeline_.storage_.end()) {
      return first.array->id == second.array->id;
    }
    if (a == b) {
      bool in_other_slot = earlier.slot && second.slot && earlier.slot != second.slot;
      return !in_other_slot && !(earlier.is_ordered_in_group && a->second.is_per_warpgroup);
    }
    // Storage of variable size lies after all the rest.
    if (!a->second.bytes || !b->second.bytes) {
      return !a->second.bytes && !b->second.bytes;
    }
    int64_t gap = *as_int(b->second.offset) - *as_int(a->second.offset);
    return gap < *a->second.bytes && -gap < *b->second.bytes;
  }

  const Timeline &timeline_;
  const SyncPlan &plan_;
  Callback<bool(const Collision &)> on_collision_;
  bool has_stopped_ = false;
};

Timeline::Timeline(const Launch &launch) : root_{} {
  root_ = Builder(*this, launch).build(launch.body);
}

void Timeline::run(const SyncPlan &plan, Callback<bool(const Collision &)> on_collision) const {
  Runner::State state;
  Runner(*this, plan, on_collision).run(root_, state);
}

Stmt Timeline::apply(const SyncPlan &plan) const {
  return apply(root_, plan);
}

Stmt Timeline::apply(const Event &event, const SyncPlan &plan) const {
  std::vector<Stmt> stmts;
  if (auto waits = plan.waits.find(event.number); waits != plan.waits.end()) {
    for (auto [queue, pending] : waits->second) {
      stmts.emplace_back(Wait{queue, pending});
    }
  }
  size_t next = 0;
  if (event.is_work) {
    stmts.push_back(event.stmt);
  } else if (!plan.removed_barriers.contains(event.number)) {
    stmts.push_back(map_children(event.stmt, [&](const Stmt &) { return apply(event.children[next++], plan); }));
  }
  return block(std::move(stmts));
}

} // namespace sylvite::ir
