// Walks and rewrites expressions and statements. The walks over expressions use no recursion, and meet each distinct
// node once.
#pragma once

#include "ir/stmt.h"
#include "ir/support.h"

namespace sylvite::ir {

/// Calls `enter` on each distinct node, parents first and operands from left to right.
/// A node's operands are skipped if `enter` returns false for it.
void visit(const Expr &e, Callback<bool(const Expr &)> enter);

/// Each distinct node with this op, in the order of `visit`.
std::vector<Expr> find_all(const Expr &e, Op op);

/// Rebuilds `e` from the leaves up. `leave` gets each distinct node with its operands already rewritten, and returns
/// what replaces it. Nodes for which `enter` is false stay as they are. `done` carries results from call to call.
Expr rewrite(const Expr &e, Callback<bool(const Expr &)> enter, Callback<Expr(const Expr &)> leave,
             ExprMap<Expr> *done = nullptr);

/// Replaces each node with this op, from the leaves up.
Expr rewrite(const Expr &e, Op op, Callback<Expr(const Expr &)> leave);
Stmt rewrite(const Stmt &s, Op op, Callback<Expr(const Expr &)> leave);

/// `e` with each node of this op replaced by its first operand: for marks such as Likely.
Expr without(const Expr &e, Op mark);
inline Expr without_likely(const Expr &e) {
  return without(e, Op::Likely);
}
inline Expr without_promises(const Expr &e) {
  return without(without(e, Op::PromiseAtMost), Op::PromiseAtLeast);
}
/// With neither promises nor Likely.
inline Expr without_hints(const Expr &e) {
  return without_likely(without_promises(e));
}

/// Replaces variables, all at once.
Expr substitute(const Expr &e, const ExprMap<Expr> &values);
Stmt substitute(const Stmt &s, const ExprMap<Expr> &values);

bool uses_variable(const Expr &e, const Expr &variable);
bool uses_variable(const Stmt &s, const Expr &variable);
bool uses_any(const Expr &e, const ExprSet &variables);
bool uses_only(const Expr &e, const ExprSet &variables);

/// Calls `on_expr` on each defined expression that `s` itself holds, except the variables that it binds, and then
/// `on_stmt` on each defined child, in order.
void for_each_child(const Stmt &s, Callback<void(const Stmt &)> on_stmt, Callback<void(const Expr &)> on_expr);
void for_each_child(const Stmt &s, Callback<void(const Stmt &)> on_stmt);

/// `s` with those expressions and children replaced; `s` itself if none changed.
/// A Store's target is one of them, and must stay a Load.
Stmt map_children(const Stmt &s, Callback<Stmt(const Stmt &)> on_stmt, Callback<Expr(const Expr &)> on_expr);
Stmt map_children(const Stmt &s, Callback<Stmt(const Stmt &)> on_stmt);

/// Calls `enter` on `s` and each statement in it, parents first, skipping the children of those it returns false for.
void visit(const Stmt &s, Callback<bool(const Stmt &)> enter);

/// Whether `s` or a statement in it matches, is of this kind, or is such a loop.
bool contains(const Stmt &s, Callback<bool(const Stmt &)> matches);
bool contains(const Stmt &s, StmtKind kind);
bool contains(const Stmt &s, LoopKind kind);

/// Like the `on_expr` callbacks above, but for every statement in `s`.
void for_each_expr(const Stmt &s, Callback<void(const Expr &)> on_expr);
Stmt map_exprs(const Stmt &s, Callback<Expr(const Expr &)> on_expr);

/// Replaces each kernel in `s`.
Stmt map_launches(const Stmt &s, Callback<Stmt(const Launch &)> on_launch);

} // namespace sylvite::ir
