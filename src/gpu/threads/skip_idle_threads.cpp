#include "gpu/threads/skip_idle_threads.h"

#include <algorithm>

#include "arith/simplify_stmt.h"
#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

bool is_private(const Allocate *allocate) {
  return allocate != nullptr && allocate->is_thread_private && !allocate->is_shared_by_lanes &&
         allocate->distribution == nullptr;
}

/// Whether it only fills these Arrays, and needs no other thread to run it too.
bool only_fills(const Stmt &s, ArraySet own) {
  return !contains(s, [&](const Stmt &inner) {
    bool has_effects = false;
    for_each_child(
        inner, [](const Stmt &) {},
        [&](const Expr &e) { has_effects = has_effects || e->has_effects || contains_op(e, Op::Call); });
    switch (inner.kind()) {
    case StmtKind::Allocate:
      own.insert(inner.as<Allocate>()->array->id);
      return !is_private(inner.as<Allocate>());
    case StmtKind::Store:
      return has_effects || !own.contains(inner.as<Store>()->target->entity->id);
    case StmtKind::Block:
    case StmtKind::Produce:
    case StmtKind::Let:
    case StmtKind::For:
    case StmtKind::If:
      return has_effects;
    default:
      return true;
    }
  });
}

bool is_pure(const Expr &e) {
  return !e->reads_memory && !e->has_effects;
}

Expr parts_without(const Expr &guard, const Expr &variable) {
  Expr rest = boolean(true);
  for (const Expr &part : conjuncts(guard)) {
    rest = uses_variable(part, variable) ? rest : rest && part;
  }
  return rest;
}

/// The guard around all that `s` does besides filling private Arrays; true if there is none. It looks into a patch only
/// within a serial loop, since a patch alone has a version for the edge in any case.
Expr guard_of_result(const Stmt &s, ArraySet own, bool is_in_serial_loop) {
  if (const auto *allocate = s.as<Allocate>(); is_private(allocate)) {
    own.insert(allocate->array->id);
    return guard_of_result(allocate->body, std::move(own), is_in_serial_loop);
  }
  if (const auto *produce = s.as<Produce>()) {
    return guard_of_result(produce->body, std::move(own), is_in_serial_loop);
  }
  if (const auto *steps = s.as<Block>()) {
    const bool fill = std::all_of(steps->stmts.begin(), steps->stmts.end() - 1,
                                  [&](const Stmt &step) { return only_fills(step, own); });
    return fill ? guard_of_result(steps->stmts.back(), std::move(own), is_in_serial_loop) : boolean(true);
  }
  if (const auto *loop = s.as<For>();
      loop != nullptr && is_pure(loop->extent) && (is_in_serial_loop || loop->kind == LoopKind::Serial)) {
    return parts_without(guard_of_result(loop->body, std::move(own), true), loop->variable);
  }
  const auto *guard = s.as<If>();
  const bool is_tail = guard != nullptr && !guard->else_case.defined() && contains_op(guard->condition, Op::Likely) &&
                       is_pure(guard->condition);
  return is_tail ? without_likely(guard->condition) : boolean(true);
}

Stmt skip_in(const Stmt &s, const ArraySet &shared_by_lanes) {
  const bool may_skip = is_private(s.as<Allocate>()) || s.as<For>() != nullptr;
  if (const Expr guard = may_skip ? guard_of_result(s, {}, false) : boolean(true);
      !is_true(guard) && !reads_any(s, shared_by_lanes)) {
    Analyzer analyzer;
    const Analyzer::Scope holds = analyzer.assume(guard);
    return If{guard, simplify(s, analyzer)};
  }
  return map_children(s, [&](const Stmt &child) { return skip_in(child, shared_by_lanes); });
}

} // namespace

void skip_idle_threads(Module &module) {
  module.body = map_launches(module.body, [](Launch launch) {
    launch.body = skip_in(launch.body, arrays_shared_by_lanes(launch.body));
    return launch;
  });
}

} // namespace sylvite::ir
