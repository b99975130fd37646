#include "gpu/sync/place_releases.h"

#include <algorithm>

#include "gpu/instructions.h"
#include "gpu/sync/hazards.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

class ReleasePlacer {
public:
  explicit ReleasePlacer(const Timeline &timeline) : timeline_(timeline), events_(timeline.events()) {
    Hazards(timeline).watch([&](Position position, const Hazards::State &state) {
      for (const Pending &p : state) {
        const Effect::Kind &kind = timeline.effects()[p.effect].is;
        // The reads of a ring's earlier runs, whose slots are unknown, end before their own release.
        if (p.in_flight && !p.is_proxy_view && (p.slot || timeline.storage(kind.array).ring_slots == 0)) {
          busy_.emplace(position, kind.array->id, p.slot.value_or(0));
        }
      }
    });
  }

  Stmt place() {
    for (const Event &event : events_) {
      const auto *produce = event.stmt.as<Produce>();
      if (produce != nullptr && !produce->copy.requested && timeline_.roles().producer_loads(*produce->arrays[0])) {
        release(produce->arrays[0], event.parent);
      }
    }
    return timeline_.apply(plan_);
  }

private:
  /// The statements that every consumer runs exactly once in the Event, in order.
  void add_sequence(int number, std::vector<int> &sequence) const {
    const Event &event = events_[number];
    if (event.children.empty() || event.stmt.kind() == StmtKind::For || event.stmt.kind() == StmtKind::If) {
      sequence.push_back(number);
      return;
    }
    for (int child : event.children) {
      add_sequence(child, sequence);
    }
  }

  /// `step` is the Block that fills the slot and holds all its readers.
  void release(const ArrayRef &array, int step) {
    std::vector<int> sequence;
    add_sequence(step, sequence);
    const auto end = std::ranges::find_if(sequence, [&](int event) {
      const auto *ring = events_[event].stmt.as<RingStep>();
      return ring != nullptr && ring->array->id == array->id;
    });
    sequence.erase(end, sequence.end());
    const auto first_free = [&](std::vector<int>::iterator from, int slot) {
      return std::find_if(from, sequence.end(),
                          [&](int event) { return !busy_.contains({{event, true}, array->id, slot}); });
    };
    const auto add = [&](int event, const Stmt &mark) { plan_.added[{event, true}].push_back(mark); };

    const auto last_use =
        std::find_if(sequence.rbegin(), sequence.rend(), [&](int event) { return uses(event, array); });
    const auto place = first_free(std::prev(last_use.base()), 0);
    const int slots = timeline_.storage(array).ring_slots;
    if (place != sequence.end() || slots == 0) {
      add(place != sequence.end() ? *place : sequence.back(), release_slot(timeline_.slot_address(array, 0)));
      return;
    }
    // If no wait ends the last step's reads, one will have to. It costs nothing once the engine has new work.
    auto later = first_free(sequence.begin(), slots - 1);
    if (later == sequence.end()) {
      later = std::ranges::find_if(sequence, [&](int event) { return commits_reads(events_[event].stmt); });
    }
    const Stmt previous = release_slot(timeline_.slot_address(array, slots - 1));
    add(later != sequence.end() ? *later : sequence.back(), previous);
    for (int outer = step;; outer = events_[outer].parent) {
      if (const auto *steps = events_[outer].stmt.as<For>()) {
        return add(outer, substitute(previous, {{steps->variable, steps->extent}}));
      }
      // A step that is peeled off its loop binds the loop's variable itself.
      if (const auto *peeled = events_[outer].stmt.as<Let>();
          peeled != nullptr && uses_variable(timeline_.slot_address(array, 0), peeled->variable)) {
        return add(outer, substitute(previous, {{peeled->variable, peeled->value + 1}}));
      }
    }
  }

  static bool commits_reads(const Stmt &s) {
    return contains(
        s, [](const Stmt &inner) { return inner.as<Commit>() && inner.as<Commit>()->queue != AsyncQueue::Copy; });
  }

  bool uses(int event, const ArrayRef &array) const {
    const auto effects = timeline_.effects().begin();
    return std::any_of(effects + events_[event].first_effect, effects + events_[event].effects_end,
                       [&](const Effect &effect) { return effect.is.array->id == array->id; });
  }

  const Timeline &timeline_;
  const std::vector<Event> &events_;
  /// Where an engine may be at work on an Array's slot.
  std::set<std::tuple<Position, uint64_t, int>> busy_;
  SyncPlan plan_;
};

} // namespace

Stmt place_releases(const Timeline &timeline) {
  return ReleasePlacer(timeline).place();
}

} // namespace sylvite::ir
