#include "gpu/sync/elide_barriers.h"

#include <algorithm>

#include "gpu/sync/hazards.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Comparing more pairs of accesses than this costs more than the barrier would.
constexpr size_t most_compared_pairs = 256;

class BarrierElider {
public:
  explicit BarrierElider(const Launch &launch) : timeline_(launch), privacy_(launch) {}

  Stmt elide() {
    // What collides even with every barrier there is within one thread's own storage, or is allowed to race.
    SyncPlan plan;
    timeline_.run(plan, [&](const Timeline::Collision &collision) {
      for (int index : {collision.earlier.effect, collision.effect}) {
        const Effect &effect = timeline_.effect(index);
        internal_check(effect.accesses[0].access.elements != 0, "no barrier orders the accesses to ",
                       effect.array->name);
      }
      crosses_threads_[{collision.earlier.effect, collision.effect}] = false;
      return true;
    });
    // A barrier in a loop costs the most. Among equals the later one stays, since a wait may stand before it.
    std::vector<Timeline::BarrierEvent> barriers = timeline_.barriers();
    std::ranges::sort(barriers, {}, [](const Timeline::BarrierEvent &b) { return std::pair(-b.depth, b.event); });
    for (const Timeline::BarrierEvent &barrier : barriers) {
      plan.removed_barriers.insert(barrier.event);
      if (has_race(plan)) {
        plan.removed_barriers.erase(barrier.event);
      }
    }
    return timeline_.apply(plan);
  }

private:
  bool has_race(const SyncPlan &plan) {
    bool found = false;
    timeline_.run(plan, [&](const Timeline::Collision &collision) {
      auto [known, is_new] = crosses_threads_.try_emplace({collision.earlier.effect, collision.effect});
      if (is_new) {
        known->second = crosses_threads(timeline_.effect(collision.earlier.effect), timeline_.effect(collision.effect));
      }
      found = known->second;
      return !found;
    });
    return found;
  }

  bool crosses_threads(const Effect &first, const Effect &second) const {
    if (first.array->id != second.array->id || first.accesses.size() * second.accesses.size() > most_compared_pairs) {
      return true;
    }
    // A narrow atomic swaps the whole word around its element.
    if ((first.is_atomic || second.is_atomic) && first.array->type.bytes() < 4) {
      return true;
    }
    // The first is listed in full, and writes are usually the fewer.
    const Effect &listed = first.writes ? first : second;
    const Effect &probed = first.writes ? second : first;
    return std::ranges::any_of(listed.accesses, [&](const PlacedAccess &a) {
      return std::ranges::any_of(probed.accesses, [&](const PlacedAccess &b) { return !privacy_.are_private(a, b); });
    });
  }

  Timeline timeline_;
  ThreadPrivacy privacy_;
  /// By the earlier and the later Effect.
  std::map<std::pair<int, int>, bool> crosses_threads_;
};

} // namespace

void elide_barriers(Module &module) {
  if (module.target.has_feature(Target::NoBarrierElision)) {
    return;
  }
  module.body = map_launches(module.body, [](Launch launch) {
    launch.body = contains(launch.body, StmtKind::Barrier) ? BarrierElider(launch).elide() : launch.body;
    return launch;
  });
}

} // namespace sylvite::ir
