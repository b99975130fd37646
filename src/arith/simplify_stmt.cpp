#include "arith/simplify_stmt.h"

#include <algorithm>

#include "arith/learn.h"
#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Whether a value costs no more than the variable that would name it.
bool is_trivial(const Expr &e) {
  switch (e.op()) {
  case Op::Constant:
  case Op::Variable:
    return true;
  case Op::Add:
    return is_index_type(e.type()) && e[0].op() == Op::Variable && e[1].op() == Op::Constant;
  case Op::Broadcast:
  case Op::Ramp:
    return std::all_of(e->operands.begin(), e->operands.end(), is_trivial);
  default:
    return false;
  }
}

/// What is left of an expression whose value nobody needs.
Stmt effects_of(const Expr &e) {
  return e->has_effects ? Stmt(Evaluate{e}) : Stmt();
}

/// Tells whether a variable or an Array was used while its binding was open, in time linear in the program.
class Uses {
public:
  void begin_binding() { starts_.push_back(++clock_); }

  bool end_binding(const Entity &entity) {
    auto found = entities_.find(entity.id);
    bool is_used = found != entities_.end() && found->second >= starts_.back();
    starts_.pop_back();
    return is_used;
  }

  void note(const Expr &e) {
    if (starts_.empty() || e->entity_mask == 0) {
      return;
    }
    if (!e->operands.empty()) {
      // A node that was seen since the innermost binding began has told every open binding all that it can.
      uint64_t &seen = nodes_[e];
      if (seen >= starts_.back()) {
        return;
      }
      seen = clock_;
    }
    if (e->entity) {
      entities_[e->entity->id] = clock_;
    }
    for (const Expr &operand : e->operands) {
      note(operand);
    }
  }

private:
  uint64_t clock_ = 0;
  std::vector<uint64_t> starts_;
  /// When each was last seen.
  std::unordered_map<uint64_t, uint64_t> entities_;
  ExprMap<uint64_t> nodes_;
};

class StmtSimplifier {
public:
  explicit StmtSimplifier(Analyzer &analyzer) : analyzer_(analyzer) {}

  Stmt run(const Stmt &s) {
    if (!s.defined()) {
      return s;
    }
    switch (s.kind()) {
    case StmtKind::Block:
      return run_block(*s.as<Block>());
    case StmtKind::Let:
      return run_let(*s.as<Let>());
    case StmtKind::For:
      return run_loop(*s.as<For>());
    case StmtKind::If:
      return run_if(*s.as<If>());
    case StmtKind::Store:
      return run_store(*s.as<Store>());
    case StmtKind::Allocate:
      return run_allocate(*s.as<Allocate>());
    case StmtKind::Launch:
      return run_launch(s);
    case StmtKind::Evaluate:
      return noted(effects_of(analyzer_.simplify(s.as<Evaluate>()->value)));
    default:
      break;
    }
    if (const auto *check = s.as<Assert>(); check && is_true(analyzer_.simplify(check->condition))) {
      return {};
    }
    return noted(map_children(
        s, [&](const Stmt &child) { return run(child); }, [&](const Expr &e) { return analyzer_.simplify(e); }));
  }

private:
  /// Records the uses in the expressions of `s` itself.
  Stmt noted(Stmt s) {
    if (s.defined()) {
      for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { uses_.note(e); });
    }
    return s;
  }

  Stmt with_own_exprs_simplified(const Stmt &s) {
    return map_children(
        s, [](const Stmt &child) { return child; }, [&](const Expr &e) { return analyzer_.simplify(e); });
  }

  Stmt run_block(const Block &original) {
    ScopeStack asserted;
    std::vector<Stmt> stmts;
    stmts.reserve(original.stmts.size());
    for (const Stmt &s : original.stmts) {
      stmts.push_back(run(s));
      if (const auto *check = stmts.back().as<Assert>()) {
        asserted.scopes.push_back(analyzer_.assume(check->condition));
      }
    }
    return block(std::move(stmts));
  }

  Stmt run_let(Let let) {
    let.value = analyzer_.simplify(let.value);
    if (is_trivial(let.value)) {
      Analyzer::Scope scope = analyzer_.replace(let.variable, let.value);
      return run(let.body);
    }
    uses_.begin_binding();
    {
      Analyzer::Scope scope = analyzer_.define(let.variable, let.value);
      let.body = run(let.body);
    }
    if (!uses_.end_binding(*let.variable->entity)) {
      return let.value->has_effects ? block({noted(Evaluate{let.value}), let.body}) : let.body;
    }
    return noted(std::move(let));
  }

  Stmt run_loop(For loop) {
    loop.extent = analyzer_.simplify(loop.extent);
    bool may_remove = loop.kind < LoopKind::GPUBlock && !loop.extent->has_effects;
    if (may_remove && analyzer_.range(loop.extent).max.value_or(2) <= 1) {
      return run_if({loop.extent >= 1, Let{loop.variable, constant(loop.variable.type(), 0), loop.body}});
    }
    {
      Analyzer::Scope scope = analyzer_.enter(loop);
      loop.body = run(loop.body);
    }
    return may_remove && !loop.body.defined() ? Stmt() : noted(std::move(loop));
  }

  Stmt run_assuming(const Expr &condition, const Stmt &s) {
    if (const auto *store = s.as<Store>();
        store && !may_simplify_under(store->target, condition) && !may_simplify_under(store->value, condition)) {
      return run(s);
    }
    Analyzer::Scope scope = analyzer_.assume(condition);
    return run(s);
  }

  Stmt run_if(If branch) {
    branch.condition = analyzer_.simplify(branch.condition);
    if (std::optional<int64_t> known = as_int(branch.condition)) {
      return run(*known != 0 ? branch.then_case : branch.else_case);
    }
    if (branch.then_case.defined()) {
      branch.then_case = run_assuming(branch.condition, branch.then_case);
    }
    if (branch.else_case.defined()) {
      branch.else_case = run_assuming(!branch.condition, branch.else_case);
    }
    bool is_empty = !branch.then_case.defined() && !branch.else_case.defined();
    return noted(is_empty ? effects_of(branch.condition) : Stmt(std::move(branch)));
  }

  Stmt run_store(Store store) {
    store.target = analyzer_.simplify(store.target);
    store.value = analyzer_.simplify(store.value);
    // A Load whose predicate is false has become a constant.
    return noted(store.target.op() == Op::Load ? Stmt(std::move(store)) : effects_of(store.value));
  }

  Stmt run_allocate(Allocate allocate) {
    uses_.begin_binding();
    allocate.body = run(allocate.body);
    if (!uses_.end_binding(*allocate.array)) {
      return allocate.body;
    }
    return noted(with_own_exprs_simplified(Stmt(std::move(allocate))));
  }

  Stmt run_launch(const Stmt &s) {
    Stmt outside = with_own_exprs_simplified(s);
    Launch launch = *outside.as<Launch>();
    launch.checks = run(launch.checks);
    Analyzer::Scope scope = analyzer_.enter(outside);
    launch.body = run(launch.body);
    return launch.body.defined() ? noted(std::move(launch)) : launch.checks;
  }

  Analyzer &analyzer_;
  Uses uses_;
};

} // namespace

Stmt simplify(const Stmt &s, Analyzer &analyzer) {
  return StmtSimplifier(analyzer).run(s);
}

Stmt simplify(const Stmt &s) {
  Analyzer analyzer;
  return simplify(s, analyzer);
}

} // namespace sylvite::ir
