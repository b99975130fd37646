#include "gpu/sync/roles.h"

#include <algorithm>

#include "gpu/instructions.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

bool is_threads_own(const Array &array) {
  return array.memory == MemoryType::Register || array.memory == MemoryType::Stack;
}

bool is_fill_of(const Stmt &s, const ArraySet &arrays, Instruction::Kind kind) {
  const auto *instruction = s.as<Instruction>();
  return instruction != nullptr && instruction->kind == kind &&
         arrays.contains(instruction->operands[0].value->entity->id);
}

bool mentions(const Stmt &s, const Array &array) {
  bool found = false;
  for_each_access(s, [&](const MemoryAccess &access) { found = found || access.place->entity->id == array.id; });
  return found;
}

} // namespace

Roles::Roles(const Launch &launch) {
  visit(launch.body, [&](const Stmt &s) {
    if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && allocate->is_async) {
      loaded_.insert(allocate->array->id);
    }
    return true;
  });
  // What the producer computes for itself may read more.
  for (bool has_grown = has_producer(); has_grown;) {
    has_grown = false;
    for_each_access(producer_part(launch.body), [&](const MemoryAccess &access) {
      const Array &array = *access.place.array();
      if (!access.writes && read_.insert(array.id).second && is_threads_own(array)) {
        has_grown = recomputed_.insert(array.id).second;
      }
    });
  }
}

bool Roles::is_producers_own(const Stmt &s) const {
  bool writes = as_claim(s) || is_fill_of(s, loaded_, Instruction::Kind::BeginFill) ||
                is_fill_of(s, loaded_, Instruction::Kind::TileLoad);
  if (!recomputed_.empty()) {
    for_each_own_access(s, [&](const MemoryAccess &access) {
      writes = writes || (access.writes && recomputed_.contains(access.place->entity->id));
    });
  }
  return writes;
}

bool Roles::producer_runs(const Stmt &s) const {
  return has_producer() && contains(s, [&](const Stmt &inner) { return is_producers_own(inner); });
}

Stmt Roles::producer_part(const Stmt &s) const {
  if (const auto *barrier = s.as<Barrier>();
      is_producers_own(s) || (barrier != nullptr && barrier->includes_producer)) {
    return s;
  }
  if (!producer_runs(s)) {
    return {};
  }
  Stmt result = map_children(s, [&](const Stmt &child) { return producer_part(child); });
  if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && !mentions(result, *allocate->array)) {
    return result.as<Allocate>()->body;
  }
  if (const auto *let = s.as<Let>(); let != nullptr && !uses_variable(result.as<Let>()->body, let->variable)) {
    return result.as<Let>()->body;
  }
  return result;
}

Stmt Roles::consumer_part(const Stmt &s) const {
  return is_fill_of(s, loaded_, Instruction::Kind::TileLoad)
             ? Stmt()
             : map_children(s, [&](const Stmt &child) { return consumer_part(child); });
}

namespace {

class RoleAssigner {
public:
  explicit RoleAssigner(const Launch &launch) : launch_(launch), roles_(launch) {}

  Launch assign() {
    if (!roles_.has_producer()) {
      return launch_;
    }
    visit(launch_.body, [&](const Stmt &s) {
      check_room(s.as<Allocate>());
      return true;
    });
    bool needs_consumers = false;
    for_each_access(launch_.body, [&](const MemoryAccess &access) {
      const Array &array = *access.place.array();
      if (access.writes && roles_.producer_reads(array) && !is_threads_own(array)) {
        needs_consumers = true;
        if (access.queue == AsyncQueue::TileLoad || access.queue == AsyncQueue::TileStore) {
          refuse(array, "is itself copied by TMA. Copy it with gpu_copy(), or read it where it is.");
        }
      }
    });
    visit(roles_.producer_part(launch_.body), [&](const Stmt &s) {
      check_recomputed(s);
      return true;
    });
    launch_.body = needs_consumers ? include_producer(launch_.body) : launch_.body;
    return launch_;
  }

private:
  [[noreturn]] void refuse(const Array &needed, const char *why) const {
    user_error(name_, " is async(), so a producer of its own works out where to load from. That takes ", needed.name,
               ", which ", why);
  }

  void check_room(const Allocate *allocate) {
    if (allocate == nullptr || !allocate->is_async) {
      return;
    }
    name_ = allocate->array->name;
    const int64_t warpgroups = as_int(launch_.threads[1].extent).value_or(0);
    if (allocate->is_per_warpgroup || !is_constant(launch_.threads[0].extent, warpgroup_size) ||
        !is_constant(launch_.threads[2].extent, 1) || warpgroups < 1 || warpgroups >= most_threads / warpgroup_size) {
      user_error(name_,
                 " is async(), which adds a warpgroup to the block. That needs a block of at most 7 warpgroups, ",
                 "from gpu_warpgroups, with ", name_, " computed outside that loop.");
    }
  }

  void check_recomputed(const Stmt &s) const {
    const auto *produce = s.as<Produce>();
    if (produce != nullptr && is_threads_own(*produce->arrays[0]) && roles_.producer_reads(*produce->arrays[0]) &&
        std::ranges::any_of(launch_.threads, [&](const auto &axis) { return uses_variable(s, axis.variable); })) {
      refuse(*produce->arrays[0], "is spread over the registers of the other threads. Store it in GPUShared.");
    }
  }

  Stmt include_producer(const Stmt &s) const {
    if (const auto *barrier = s.as<Barrier>(); barrier != nullptr && barrier->threads == 0) {
      return Barrier{.includes_producer = true};
    }
    return roles_.producer_runs(s) ? map_children(s, [&](const Stmt &child) { return include_producer(child); }) : s;
  }

  Launch launch_;
  Roles roles_;
  /// Of an async() Func.
  std::string name_;
};

} // namespace

void assign_roles(Module &module) {
  module.body = map_launches(module.body, [](const Launch &launch) { return RoleAssigner(launch).assign(); });
}

} // namespace sylvite::ir
