#include "gpu/sync/effects.h"

#include <algorithm>

#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

ArraySet arrays_accessed(const Stmt &s, bool writes) {
  ArraySet arrays;
  for_each_access(s, [&](const MemoryAccess &access) {
    if (access.writes == writes) {
      arrays.insert(access.place->entity->id);
    }
  });
  return arrays;
}

void for_each_operand_access(const Instruction &instruction, Callback<void(const MemoryAccess &)> on_access) {
  for (const auto &[value, role] : instruction.operands) {
    for (const Expr &part : role == Instruction::Role::Value ? std::vector{value} : value->operands) {
      for (const Expr &read : find_all(part, Op::Load)) {
        on_access({read});
      }
    }
    if (role != Instruction::Role::Value) {
      on_access({value, role != Instruction::Role::Read, false, instruction.queue, value.op() == Op::Load ? 1 : 0});
    }
  }
}

} // namespace

void for_each_own_access(const Stmt &s, Callback<void(const MemoryAccess &)> on_access) {
  if (const auto *instruction = s.as<Instruction>()) {
    for_each_operand_access(*instruction, on_access);
    return;
  }
  const auto *store = s.as<Store>();
  auto on_expr = [&](const Expr &e) {
    for (const Expr &read : find_all(e, Op::Load)) {
      // The target only names a place, and an atomic's old value is part of its write.
      if (store == nullptr || read != store->target || (e != store->target && !store->atomic)) {
        on_access({read});
      }
    }
  };
  for_each_child(s, [](const Stmt &) {}, on_expr);
  if (store != nullptr) {
    on_access({store->target, true, store->atomic});
  } else if (const auto *copy = s.as<AsyncCopy>()) {
    int elements = copy->bytes / copy->destination.array()->type.bytes();
    on_access({copy->source, false, false, AsyncQueue::Copy, elements});
    on_access({copy->destination, true, false, AsyncQueue::Copy, elements});
  }
}

void for_each_access(const Stmt &s, Callback<void(const MemoryAccess &)> on_access) {
  visit(s, [&](const Stmt &inner) {
    for_each_own_access(inner, on_access);
    return true;
  });
}

ArraySet arrays_read(const Stmt &s) {
  return arrays_accessed(s, false);
}

ArraySet arrays_written(const Stmt &s) {
  return arrays_accessed(s, true);
}

bool reads_any(const Stmt &s, const ArraySet &arrays) {
  return std::ranges::any_of(arrays_read(s), [&](uint64_t array) { return arrays.contains(array); });
}

ArraySet arrays_shared_by_lanes(const Stmt &s) {
  ArraySet arrays;
  visit(s, [&](const Stmt &inner) {
    if (const auto *allocate = inner.as<Allocate>(); allocate != nullptr && allocate->is_shared_by_lanes) {
      arrays.insert(allocate->array->id);
    }
    return true;
  });
  return arrays;
}

} // namespace sylvite::ir
