#include "gpu/sync/place_waits.h"

#include <algorithm>

#include "gpu/instructions.h"
#include "gpu/sync/hazards.h"
#include "gpu/sync/place_releases.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Makes a group of each asynchronous copy stage. Rings have committed their own.
Stmt commit_stages(const Stmt &s, ArraySet &rings) {
  if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && allocate->ring_slots > 0) {
    rings.insert(allocate->array->id);
  }
  const auto *produce = s.as<Produce>();
  if (produce != nullptr && produce->arrays[0]->memory == MemoryType::GPUSharedAsync && !produce->copy.requested &&
      !rings.contains(produce->arrays[0]->id) && contains(s, StmtKind::AsyncCopy)) {
    return block({s, Commit{}});
  }
  return map_children(s, [&](const Stmt &child) { return commit_stages(child, rings); });
}

bool is_proxy_fence(const Stmt &s) {
  const auto *instruction = s.as<Instruction>();
  return instruction != nullptr && instruction->kind >= Instruction::Kind::SharedFence;
}

/// The barrier before which the earlier access must end, if other threads are to see that it has.
std::optional<Pending::Passed> publishing_barrier(const Collision &collision) {
  const Pending::Passed &passed = collision.earlier.passed.at(static_cast<size_t>(collision.between));
  return passed.event >= 0 ? std::optional(passed) : std::nullopt;
}

/// A wait that comes after the barrier is too late for the other threads.
bool needs_ending(const Collision &collision) {
  return collision.earlier.in_flight || publishing_barrier(collision);
}

class WaitPlacer {
public:
  explicit WaitPlacer(const Timeline &timeline) : timeline_(timeline), hazards_(timeline) {}

  Stmt add_missing() {
    // Each answer may settle later collisions too, so the search starts again after it.
    const auto is_settled = [&](const Collision &collision) { return !needs_ending(collision) || !answer(collision); };
    for (bool is_complete = false; !is_complete;) {
      is_complete = hazards_.run(plan_, is_settled);
    }
    return timeline_.apply(plan_);
  }

  /// An answer may also have made an earlier one needless.
  Stmt remove_spare() {
    for (int event : timeline_.innermost_first([](const Stmt &s) { return s.as<Wait>() || is_proxy_fence(s); })) {
      plan_.replaced[event] = {};
      if (!hazards_.run(plan_, [](const Collision &collision) { return !needs_ending(collision); })) {
        plan_.replaced.erase(event);
      }
    }
    return timeline_.apply(plan_);
  }

  /// Tells each wgmma wait which sums it hands back to the threads: those that it leaves no product writing.
  Stmt name_registers() {
    // By the wait's Event, and the Array's id.
    std::map<int, std::map<uint64_t, ArrayRef>> ended;
    std::map<int, ArraySet> unfinished;
    hazards_.watch([&](Position position, const Hazards::State &state) {
      const auto *wait = position.is_after ? nullptr : timeline_.events()[position.event].stmt.as<Wait>();
      for (const Pending &p : state) {
        const Effect &effect = timeline_.effects()[p.effect];
        if (wait == nullptr || effect.is.queue != wait->queue || !effect.is_in_registers() || !effect.is.writes) {
          continue;
        }
        if (p.age >= wait->pending) {
          ended[position.event].emplace(effect.is.array->id, effect.is.array);
        } else {
          unfinished[position.event].insert(effect.is.array->id);
        }
      }
    });
    for (const auto &[event, arrays] : ended) {
      Wait wait = *timeline_.events()[event].stmt.as<Wait>();
      for (const auto &[id, array] : arrays) {
        if (!unfinished[event].contains(id)) {
          wait.registers.push_back(array);
        }
      }
      plan_.replaced[event] = wait;
    }
    return timeline_.apply(plan_);
  }

private:
  /// False if the plan had this answer already.
  bool answer(const Collision &collision) {
    const Pending &earlier = collision.earlier;
    const Effect::Kind &kind = timeline_.effects()[earlier.effect].is;
    const std::optional<Pending::Passed> barrier = publishing_barrier(collision);
    std::vector<Stmt> &added = plan_.added[barrier ? Position{barrier->event} : hoisted(collision)];
    if (earlier.is_proxy_view) {
      return add_once(added, added.end(), proxy_fence(kind.array->memory));
    }
    if (kind.queue == AsyncQueue::TileLoad) {
      const auto later = std::ranges::find_if(added, [](const Stmt &s) { return s.as<Wait>() || is_proxy_fence(s); });
      return add_once(added, later, await_fill(timeline_.slot_address(kind.array, 0)));
    }
    const int age = barrier ? barrier->age : earlier.age;
    if (age < 0 && add_once(added, added.begin(), Commit{*kind.queue})) {
      return true;
    }
    const Wait wait{*kind.queue, std::max(age, 0), kind.queue == AsyncQueue::TileStore && kind.writes};
    const auto looser = std::ranges::find_if(added, [&](const Stmt &s) {
      return s.as<Wait>() && s.as<Wait>()->queue == wait.queue && s.as<Wait>()->ends_writes == wait.ends_writes;
    });
    if (looser == added.end()) {
      added.emplace(std::ranges::find_if(added, is_proxy_fence), wait);
      return true;
    }
    const bool is_stricter = wait.pending < looser->as<Wait>()->pending;
    if (is_stricter) {
      *looser = wait;
    }
    return is_stricter;
  }

  static bool add_once(std::vector<Stmt> &added, std::vector<Stmt>::iterator before, const Stmt &s) {
    const auto is_same = [&](const Stmt &other) {
      if (const auto *instruction = s.as<Instruction>(); instruction != nullptr && other.as<Instruction>()) {
        return instruction->kind == other.as<Instruction>()->kind &&
               std::ranges::equal(instruction->operands, other.as<Instruction>()->operands, {},
                                  &Instruction::Operand::value, &Instruction::Operand::value);
      }
      return s.as<Commit>() && other.as<Commit>() && s.as<Commit>()->queue == other.as<Commit>()->queue;
    };
    const bool is_new = std::ranges::none_of(added, is_same);
    if (is_new) {
      added.insert(before, s);
    }
    return is_new;
  }

  /// Outside the loops and branches that have no part in the earlier access, so that all threads end it, and once.
  Position hoisted(const Collision &collision) const {
    const std::vector<Event> &events = timeline_.events();
    const Effect::Kind &kind = timeline_.effects()[collision.earlier.effect].is;
    const auto moves_it_on = [&](const Stmt &s) {
      const auto *ring = s.as<RingStep>();
      const auto *commit = s.as<Commit>();
      return (ring != nullptr && ring->array->id == kind.array->id) ||
             (commit != nullptr && commit->queue == kind.queue);
    };
    Position position = collision.position;
    for (int outer = events[position.event].parent;
         outer >= 0 && !hazards_.repeats(outer, collision.earlier.effect) && !contains(events[outer].stmt, moves_it_on);
         outer = events[outer].parent) {
      const StmtKind around = events[outer].stmt.kind();
      position = around == StmtKind::For || around == StmtKind::If ? Position{outer} : position;
    }
    return position;
  }

  const Timeline &timeline_;
  Hazards hazards_;
  SyncPlan plan_;
};

bool uses_engines(const Stmt &s) {
  return contains(s, [](const Stmt &inner) {
    return inner.kind() == StmtKind::AsyncCopy || (inner.as<Instruction>() && inner.as<Instruction>()->queue);
  });
}

} // namespace

void place_waits(Module &module) {
  module.body = map_kernels(module.body, [](Launch launch, std::span<const Stmt> enclosing) {
    if (!uses_engines(launch.body)) {
      return launch;
    }
    const auto take_step = [&](Stmt (WaitPlacer::*step)()) {
      const Timeline timeline(launch, enclosing);
      launch.body = (WaitPlacer(timeline).*step)();
    };
    ArraySet rings;
    launch.body = commit_stages(launch.body, rings);
    take_step(&WaitPlacer::add_missing);
    if (Roles(launch).has_producer()) {
      // Releases go where those waits have freed the slots, and may need more.
      launch.body = place_releases(Timeline(launch, enclosing));
      take_step(&WaitPlacer::add_missing);
    }
    take_step(&WaitPlacer::remove_spare);
    take_step(&WaitPlacer::name_registers);
    return launch;
  });
}

} // namespace sylvite::ir
