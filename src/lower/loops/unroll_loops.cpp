#include "lower/loops/unroll_loops.h"

#include <algorithm>

#include "arith/simplify_stmt.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/loops/constant_extent.h"
#include "lower/size_budget.h"

namespace sylvite::ir {

namespace {

/// Such Lets are inlined in unrolled code, so that neighbouring copies' indices visibly differ by constants.
bool is_index_arithmetic(const Expr &e) {
  return e.type().is_scalar() && (e.type().is_int() || e.type().is_bool()) && !e->reads_memory && !e->has_effects &&
         !contains_op(e, Op::Call);
}

/// The condition of an If with no else, if nothing that runs can change its value.
Expr fixed_guard_of(const Stmt &s) {
  const auto *branch = s.as<If>();
  const auto is_input = [](const Expr &read) { return read.array()->role == Array::Role::Input; };
  bool is_fixed = branch != nullptr && !branch->else_case.defined() && !branch->condition->has_effects &&
                  std::ranges::all_of(find_all(branch->condition, Op::Load), is_input);
  return is_fixed ? branch->condition : Expr();
}

/// Puts neighbouring copies that have the same guard under one If. LLVM takes quadratic time to do that.
Stmt share_guards(const Stmt &s) {
  const auto *copies = s.as<Block>();
  if (copies == nullptr) {
    return s;
  }
  std::vector<Stmt> stmts;
  for (auto next = copies->stmts.begin(); next != copies->stmts.end();) {
    Expr guard = fixed_guard_of(*next);
    if (!guard.defined()) {
      stmts.push_back(*next++);
      continue;
    }
    std::vector<Stmt> bodies;
    for (; next != copies->stmts.end() && fixed_guard_of(*next) == guard; ++next) {
      bodies.push_back(next->as<If>()->then_case);
    }
    stmts.emplace_back(If{guard, share_guards(block(std::move(bodies)))});
  }
  return block(std::move(stmts));
}

/// Whether `e` starts a chain of choices by the value of `variable`, as a mux is, that is too long to copy whole.
bool is_long_mux(const Expr &e, const Expr &variable) {
  constexpr uint32_t deepest_copied = 64;
  return e.op() == Op::Select && e->depth > deepest_copied && !e->has_effects && e[0].op() == Op::Equal &&
         e[0][0] == variable && e[0][1].op() == Op::Constant;
}

/// `body` with only the arm of each long mux that `variable == value` takes.
Stmt with_arms_taken(const Stmt &body, const Expr &variable, int value) {
  return map_exprs(body, [&](const Expr &e) {
    ExprMap<Expr> arms;
    visit(e, [&](const Expr &node) {
      const Expr *rest = &node;
      while (is_long_mux(*rest, variable) && !is_constant((*rest)[0][1], value)) {
        rest = &(*rest)[2];
      }
      if (is_long_mux(node, variable)) {
        arms[node] = is_long_mux(*rest, variable) ? (*rest)[1] : *rest;
      }
      return contains_op(node, Op::Select) && !arms.contains(node);
    });
    const auto has_choices = [](const Expr &node) { return contains_op(node, Op::Select); };
    return arms.empty() ? e : rewrite(e, has_choices, [](const Expr &node) { return node; }, &arms);
  });
}

class Unroller {
public:
  explicit Unroller(Symbols &symbols) : symbols_(symbols) {}

  Stmt unroll(const Stmt &s) {
    if (const auto *loop = s.as<For>(); loop != nullptr && is_unrolled(*loop)) {
      return unroll_loop(*loop);
    }
    if (const auto *let = s.as<Let>(); let != nullptr && is_unrolling_ && is_index_arithmetic(let->value)) {
      return with_value(let->variable, analyzer_.simplify(substitute(let->value, values_)), let->body);
    }

    Stmt own =
        map_children(s, [](const Stmt &child) { return child; }, [&](const Expr &e) { return substitute(e, values_); });
    auto children = [&] { return map_children(own, [&](const Stmt &child) { return unroll(child); }); };
    // A condition matters here only if it may bound a loop.
    if (const auto *branch = own.as<If>(); branch != nullptr && contains(own, StmtKind::For)) {
      return unroll_branch(*branch);
    }
    if (s.kind() != StmtKind::Let && s.kind() != StmtKind::For && s.kind() != StmtKind::Launch) {
      return children();
    }
    bool was_in_kernel = std::exchange(in_kernel_, in_kernel_ || s.kind() == StmtKind::Launch);
    Analyzer::Scope scope = analyzer_.enter(own);
    Stmt result = children();
    in_kernel_ = was_in_kernel;
    return result;
  }

private:
  bool is_unrolled(const For &loop) const {
    return loop.kind == LoopKind::Unrolled || (loop.kind == LoopKind::Vectorized && in_kernel_);
  }

  Stmt with_value(const Expr &variable, const Expr &value, const Stmt &body) {
    values_[variable] = value;
    Stmt result = body.defined() ? unroll(body) : Stmt();
    values_.erase(variable);
    return result;
  }

  Stmt unroll_branch(const If &branch) {
    Expr condition = analyzer_.simplify(branch.condition);
    auto side = [&](const Stmt &s, const Expr &holds, bool is_dead) {
      if (is_dead || !s.defined()) {
        return Stmt();
      }
      Analyzer::Scope scope = analyzer_.assume(holds);
      return unroll(s);
    };
    return If{condition, side(branch.then_case, condition, is_false(condition)),
              side(branch.else_case, !condition, is_true(condition))};
  }

  Stmt unroll_loop(const For &loop) {
    if (loop.kind == LoopKind::Unrolled && permits_failed_unroll() &&
        !has_constant_bound(analyzer_.simplify(substitute(loop.extent, values_)), analyzer_)) {
      return unroll(For{loop.variable, loop.extent, LoopKind::Serial, loop.body});
    }
    const bool is_outermost = !std::exchange(is_unrolling_, true);
    Expr extent = analyzer_.simplify(substitute(loop.extent, values_));
    int64_t count = constant_extent_bound(loop, extent, analyzer_);
    const auto is_spent_later = [&](const For &inner) { return is_unrolled(inner); };
    const bool has_long_mux = !with_arms_taken(loop.body, loop.variable, 0).same_as(loop.body);
    budget_.spend_on_loop(loop, has_long_mux ? 1 : count, is_spent_later);
    bool is_pinned = extent->reads_memory || extent->has_effects;
    Expr limit = is_pinned ? symbols_.variable(loop.variable->entity->name + ".extent") : extent;

    std::vector<Stmt> copies;
    for (int i = 0; i < count; i++) {
      const Stmt body = has_long_mux ? with_arms_taken(loop.body, loop.variable, i) : loop.body;
      if (has_long_mux) {
        budget_.spend_on_loop({loop.variable, loop.extent, loop.kind, body}, 1, is_spent_later);
      }
      Stmt copy = with_value(loop.variable, i, body);
      copies.push_back(as_int(limit) ? copy : Stmt(If{Expr(i) < limit, copy}));
    }
    is_unrolling_ = !is_outermost;
    Stmt result = block(std::move(copies));
    result = is_pinned ? Stmt(Let{limit, extent, result}) : result;
    return is_outermost ? share_guards(simplify(result, analyzer_)) : result;
  }

  Symbols &symbols_;
  Analyzer analyzer_;
  /// Of the unrolled loops and inlined Lets around the current statement.
  ExprMap<Expr> values_;
  bool is_unrolling_ = false, in_kernel_ = false;
  SizeBudget budget_;
};

} // namespace

void unroll_loops(Module &module) {
  module.body = Unroller(module.program.symbols).unroll(module.body);
}

} // namespace sylvite::ir
