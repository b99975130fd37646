#include "gpu/sync/elide_barriers.h"

#include "gpu/sync/hazards.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// A race that even all the barriers leave makes them all stay, and is the verifier's to report.
Stmt elide(const Timeline &timeline) {
  const Hazards hazards(timeline);
  SyncPlan plan;
  const auto try_with = [&](int event, const Barrier &weaker) {
    plan.replaced[event] = weaker;
    const bool is_safe = hazards.run(plan, [&](const Collision &collision) {
      return !collision.earlier.in_flight && timeline.are_private(collision.earlier.effect, collision.effect);
    });
    if (!is_safe) {
      plan.replaced.erase(event);
    }
  };
  // A barrier in a loop costs the most. Among equals the later one stays, since a wait may stand before it.
  const std::vector<int> barriers = timeline.innermost_first([](const Stmt &s) { return s.as<Barrier>() != nullptr; });
  for (int event : barriers) {
    const Barrier &barrier = *timeline.events()[event].stmt.as<Barrier>();
    try_with(event, {.number = barrier.number, .threads = barrier.threads, .is_elided = true});
    if (barrier.includes_producer && !plan.replaced.contains(event)) {
      try_with(event, {});
    }
  }
  return timeline.apply(plan);
}

} // namespace

void elide_barriers(Module &module) {
  if (module.target.has_feature(Target::NoBarrierElision)) {
    return;
  }
  module.body = map_kernels(module.body, [](Launch launch, std::span<const Stmt> enclosing) {
    launch.body = contains(launch.body, StmtKind::Barrier) ? elide(Timeline(launch, enclosing)) : launch.body;
    return launch;
  });
}

} // namespace sylvite::ir
