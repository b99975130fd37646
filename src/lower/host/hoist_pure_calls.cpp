#include "lower/host/hoist_pure_calls.h"

#include <algorithm>
#include <ranges>

#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"

namespace sylvite::ir {
namespace {

/// Appends the calls that `s` makes with no use of `varying`, under no condition but that of a tail.
void find_fixed_calls(const Stmt &s, ExprSet &varying, std::vector<Expr> &calls) {
  auto search = [&](const Expr &e) {
    visit(e, [&](const Expr &node) {
      if (node.op() != Op::Call || intrinsic_of(node) || node->has_effects || node->reads_memory ||
          uses_any(node, varying)) {
        return contains_op(node, Op::Call) && node.op() != Op::Branch;
      }
      if (std::ranges::count(calls, node) == 0) {
        calls.push_back(node);
      }
      return false;
    });
  };
  for_each_child(s, [](const Stmt &) {}, search);
  auto is_marked = [](const Expr &part) { return part.op() == Op::Likely; };
  if (const auto *branch = s.as<If>();
      branch != nullptr && !std::ranges::all_of(conjuncts(branch->condition), is_marked)) {
    return;
  }
  if (const auto *loop = s.as<For>()) {
    varying.insert(loop->variable);
  } else if (const auto *let = s.as<Let>()) {
    varying.insert(let->variable);
  }
  for_each_child(s, [&](const Stmt &child) { find_fixed_calls(child, varying, calls); });
}

Stmt with_calls_hoisted(const Stmt &s, Symbols &symbols) {
  auto inside = [&](const Stmt &outer) {
    return map_children(outer, [&](const Stmt &child) { return with_calls_hoisted(child, symbols); });
  };
  const auto *loop = s.as<For>();
  if (loop == nullptr || loop->extent->has_effects || contains(s, StmtKind::Launch)) {
    return s.kind() == StmtKind::Launch ? s : inside(s);
  }
  ExprSet varying{loop->variable};
  std::vector<Expr> calls;
  if (loop->body.defined()) {
    find_fixed_calls(loop->body, varying, calls);
  }
  if (calls.empty()) {
    return inside(s);
  }
  ExprMap<Expr> variables;
  for (const Expr &call : calls) {
    variables[call] = symbols.variable(call->entity->name, call.type());
  }
  For lighter = *loop;
  lighter.body = map_exprs(loop->body, [&](const Expr &e) {
    return rewrite(
        e, [](const Expr &node) { return contains_op(node, Op::Call); }, [](const Expr &node) { return node; },
        &variables);
  });
  Stmt result = inside(lighter);
  for (const Expr &call : std::views::reverse(calls)) {
    result = Let{variables.at(call), call, result};
  }
  return If{loop->extent > 0, result};
}

} // namespace

void hoist_pure_calls(Module &module) {
  bool has_calls = false;
  for_each_expr(module.body, [&](const Expr &e) { has_calls = has_calls || contains_op(e, Op::Call); });
  if (has_calls) {
    module.body = with_calls_hoisted(module.body, module.program.symbols);
  }
}

} // namespace sylvite::ir
