#include "gpu/sync/insert_async_waits.h"

#include "gpu/sync/hazards.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Rings have committed their own groups.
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

Stmt insert_waits(const Launch &launch) {
  Timeline timeline(launch);
  SyncPlan plan;
  // Each new wait may settle later collisions too, so the search starts again after it.
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    timeline.run(plan, [&](const Timeline::Collision &collision) {
      const Pending &copy = collision.earlier;
      // A wait that comes after the barrier is too late for the other threads.
      bool has_barrier = copy.age_at_barrier >= 0 && !timeline.effect(collision.effect).is_within_thread();
      if (!copy.in_flight && !has_barrier) {
        return true;
      }
      const Effect &effect = timeline.effect(copy.effect);
      if (copy.in_flight && copy.age < 0) {
        user_error(effect.array->name, " is stored in ", effect.array->memory, ", but one of its stages writes a ",
                   "point more than once, and asynchronous copies land in any order. Store it in GPUShared.");
      }
      // Registers are read only with nothing in flight, since the code generator must pin them all after the wait.
      int pending = effect.array->memory == MemoryType::Register ? 0 : has_barrier ? copy.age_at_barrier : copy.age;
      plan.waits[has_barrier ? copy.barrier : collision.event][*effect.queue] = pending;
      has_grown = true;
      return false;
    });
  }
  return timeline.apply(plan);
}

} // namespace

void insert_async_waits(Module &module) {
  module.body = map_launches(module.body, [](Launch launch) {
    ArraySet rings;
    launch.body = commit_stages(launch.body, rings);
    launch.body = contains(launch.body, StmtKind::Commit) ? insert_waits(launch) : launch.body;
    return launch;
  });
}

} // namespace sylvite::ir
