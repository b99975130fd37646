#include "gpu/threads/unswitch_loops.h"

#include <algorithm>

#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Null unless `s` is nothing but loops around one store.
const Store *lone_store(const Stmt &s) {
  const auto *loop = s.as<For>();
  return loop != nullptr && loop->kind == LoopKind::Unrolled ? lone_store(loop->body) : s.as<Store>();
}

Stmt with_lone_value(const Stmt &s, const Expr &value) {
  const auto *store = s.as<Store>();
  return store != nullptr ? Store{store->target, value}
                          : map_children(s, [&](const Stmt &body) { return with_lone_value(body, value); });
}

/// Fills registers with a Branch first, and applies what surrounds it after. The assembler overlaps work only within a
/// run that has no branches, so this leaves it a long one.
Stmt separate_branches(const Stmt &s) {
  const Store *store = s.as<For>() != nullptr ? lone_store(s) : nullptr;
  const std::vector<Expr> branches = store != nullptr ? find_all(store->value, Op::Branch) : std::vector<Expr>();
  if (branches.size() != 1 || branches[0] == store->value || branches[0].type() != store->target.type() ||
      store->target.array()->memory != MemoryType::Register || store->value->has_effects ||
      arrays_read(s).contains(store->target->entity->id)) {
    return map_children(s, [](const Stmt &child) { return separate_branches(child); });
  }
  const Expr rest = rewrite(store->value, Op::Branch, [&](const Expr &) { return store->target; });
  return block({with_lone_value(s, branches[0]), with_lone_value(s, rest)});
}

class Unswitcher {
public:
  explicit Unswitcher(const Stmt &kernel) : shared_by_lanes_(arrays_shared_by_lanes(kernel)) {}

  Stmt unswitch(const Stmt &s) {
    Stmt result = map_children(s, [&](const Stmt &child) { return unswitch(child); });
    const auto *loop = result.as<For>();
    return loop == nullptr ? result : loop->kind == LoopKind::Serial ? lift_guard(*loop) : lift_branch(*loop);
  }

private:
  static Stmt with_body(For loop, const Stmt &body) {
    loop.body = body;
    return loop;
  }

  Stmt lift_guard(const For &loop) const {
    const auto *guard = loop.body.as<If>();
    if (guard == nullptr || guard->else_case.defined() || reads_any(loop, shared_by_lanes_)) {
      return loop;
    }
    Expr outside = boolean(true), inside = boolean(true);
    for (const Expr &part : conjuncts(guard->condition)) {
      const bool stays =
          part->reads_memory || part->has_effects || uses_variable(part, loop.variable) || inside->has_effects;
      (stays ? inside : outside) = (stays ? inside : outside) && part;
    }
    return loop.extent->has_effects ? loop : guarded(outside, with_body(loop, guarded(inside, guard->then_case)));
  }

  /// The first such condition only, since each doubles the code.
  Stmt lift_branch(const For &loop) {
    ExprSet bound{loop.variable};
    Expr chosen;
    const ArraySet written = arrays_written(loop);
    const auto is_steady = [&](const Expr &read) {
      return read.array()->memory == MemoryType::Register && !written.contains(read->entity->id);
    };
    visit(loop.body, [&](const Stmt &s) {
      if (s.as<For>() != nullptr || s.as<Let>() != nullptr) {
        bound.insert(s.as<For>() != nullptr ? s.as<For>()->variable : s.as<Let>()->variable);
      }
      return true;
    });
    const auto consider = [&](const Expr &condition) {
      if (!chosen.defined() && condition->reads_memory && !condition->has_effects && !uses_any(condition, bound) &&
          std::ranges::all_of(find_all(condition, Op::Load), is_steady)) {
        chosen = condition;
      }
    };
    if (const auto *inner = loop.body.as<If>(); inner != nullptr && lifted_.contains(inner->condition)) {
      consider(inner->condition);
      return chosen.defined() ? If{chosen, with_body(loop, inner->then_case), with_body(loop, inner->else_case)}
                              : Stmt(loop);
    }
    for_each_expr(loop.body, [&](const Expr &e) {
      std::ranges::for_each(find_all(e, Op::Branch), [&](const Expr &branch) { consider(branch[0]); });
    });
    if (!chosen.defined() || contains(loop.body, StmtKind::Barrier) || contains(loop.body, StmtKind::Instruction)) {
      return loop;
    }
    lifted_.insert(chosen);
    const auto taking = [&](size_t arm) {
      return with_body(loop,
                       rewrite(loop.body, Op::Branch, [&](const Expr &e) { return e[0] == chosen ? e[arm] : e; }));
    };
    return If{chosen, taking(1), taking(2)};
  }

  ArraySet shared_by_lanes_;
  ExprSet lifted_;
};

} // namespace

void unswitch_loops(Module &module) {
  module.body = map_launches(module.body, [](Launch launch) {
    launch.body = Unswitcher(launch.body).unswitch(separate_branches(launch.body));
    return launch;
  });
}

} // namespace sylvite::ir
