#include "lower/loops/vectorize_loops.h"

#include <algorithm>

#include "arith/linear.h"
#include "arith/simplify_stmt.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/limits.h"
#include "lower/loops/constant_extent.h"
#include "lower/loops/widen_expr.h"
#include "lower/size_budget.h"

namespace sylvite::ir {

namespace {

bool reads_array(const Expr &e, uint64_t id) {
  std::vector<Expr> loads = find_all(e, Op::Load);
  return std::any_of(loads.begin(), loads.end(), [&](const Expr &read) { return read->entity->id == id; });
}

/// Whether a value that lanes might race on is read from the array. An atomic store's own read does not count.
bool reads_array(const Stmt &s, uint64_t id) {
  bool found = false;
  visit(s, [&](const Stmt &inner) {
    const auto *store = inner.as<Store>();
    if (store == nullptr || store->target->entity->id != id) {
      for_each_child(inner, [](const Stmt &) {}, [&](const Expr &e) { found = found || reads_array(e, id); });
    } else if (!store->atomic) {
      found = found || reads_array(store->value, id);
      for (const Expr &operand : store->target->operands) {
        found = found || reads_array(operand, id);
      }
    }
    return !found;
  });
  return found;
}

bool lanes_are_distinct(const Expr &target) {
  std::span<const Expr> indices = indices_of(target);
  return std::any_of(indices.begin(), indices.end(),
                     [](const Expr &index) { return index.op() == Op::Ramp && as_int(index[1]).value_or(0) != 0; });
}

/// An update of the form target = op(target, term), for an op that may be applied in any order.
struct Reduction {
  Op op;
  Expr term;
};

std::optional<Reduction> as_reduction(const Store &store) {
  const Expr &value = store.value;
  Reduction found{value.op(), {}};
  if (is_index_type(value.type()) && linear_form(value).coefficient_of(store.target) == 1) {
    found = {Op::Add, linear_form(value - store.target).to_expr()};
  } else {
    constexpr Op orderless[] = {Op::Add, Op::Mul, Op::Min, Op::Max, Op::And, Op::Or, Op::BitAnd, Op::BitOr, Op::BitXor};
    if (value->strict || std::find(std::begin(orderless), std::end(orderless), value.op()) == std::end(orderless)) {
      return std::nullopt;
    }
    found.term = value[0] == store.target ? value[1] : value[1] == store.target ? value[0] : Expr();
  }
  if (!found.term.defined() || reads_array(found.term, store.target->entity->id)) {
    return std::nullopt;
  }
  return found;
}

/// Turns the body of one loop into statements that do all of its iterations at once.
class LoopVectorizer {
public:
  LoopVectorizer(const For &loop, int lanes, Symbols &symbols)
      : loop_(loop), lanes_(lanes), symbols_(symbols), widener_(loop.variable, lanes) {}

  /// Empty if the lanes may depend on each other through memory.
  std::optional<Stmt> run() {
    Stmt result = vectorize(loop_.body);
    for (uint64_t id : shared_by_lanes_) {
      if (reads_array(loop_.body, id)) {
        return std::nullopt;
      }
    }
    return result;
  }

private:
  Stmt vectorize(const Stmt &s) {
    if (!s.defined()) {
      return s;
    }
    if (const auto *let = s.as<Let>()) {
      return vectorize_let(*let);
    }
    bool has_effects = false;
    for_each_child(s, [](const Stmt &) {}, [&](const Expr &e) { has_effects = has_effects || e->has_effects; });
    if (has_effects) {
      return lane_by_lane(s);
    }
    switch (s.kind()) {
    case StmtKind::Block:
    case StmtKind::Produce:
      return map_children(s, [&](const Stmt &child) { return vectorize(child); });
    case StmtKind::For:
      return vectorize_inner_loop(s);
    case StmtKind::If:
      return vectorize_branch(*s.as<If>());
    case StmtKind::Store:
      return vectorize_store(s);
    case StmtKind::Allocate:
      return vectorize_allocate(s);
    default:
      return lane_by_lane(s);
    }
  }

  Expr widen(const Expr &e) { return widener_.widen(e, mask_); }

  /// A scalar copy of the statement for each lane, in order.
  Stmt lane_by_lane(const Stmt &s) {
    std::vector<Stmt> copies;
    for (int lane = 0; lane < lanes_; lane++) {
      Stmt copy = substitute(s, widener_.values_in_lane(lane));
      copies.push_back(mask_.defined() ? Stmt(If{slice_lanes(mask_, lane), copy}) : copy);
    }
    return block(std::move(copies));
  }

  Stmt vectorize_let(const Let &let) {
    Expr value = widen(let.value);
    if (value.type().is_scalar()) {
      return Let{let.variable, value, vectorize(let.body)};
    }
    // A Ramp stays in sight, so that the accesses it indexes are dense.
    bool is_ramp = value.op() == Op::Ramp && !value[1]->reads_memory;
    Expr pinned = is_ramp ? value[0] : value;
    Expr variable = symbols_.variable(let.variable->entity->name, pinned.type());
    bool is_inlined = is_ramp && !pinned->reads_memory;
    widener_.bind(let.variable, is_inlined ? value : is_ramp ? ramp(variable, value[1], lanes_) : variable);
    Stmt body = vectorize(let.body);
    widener_.unbind(let.variable);
    return is_inlined ? body : Stmt(Let{variable, pinned, body});
  }

  Stmt vectorize_inner_loop(const Stmt &s) {
    For inner = *s.as<For>();
    inner.extent = widen(inner.extent);
    if (inner.extent.type().is_vector()) {
      return lane_by_lane(s);
    }
    inner.body = vectorize(inner.body);
    return inner;
  }

  Stmt vectorize_branch(const If &branch) {
    Expr condition = widen(branch.condition);
    if (condition.type().is_scalar()) {
      return If{condition, vectorize(branch.then_case), vectorize(branch.else_case)};
    }
    Expr taken = symbols_.variable("taken", condition.type());
    return Let{taken, condition, block({masked(taken, branch.then_case), masked(!taken, branch.else_case)})};
  }

  /// It is skipped when no lane is active, so that what all lanes would load alike needs no mask.
  Stmt masked(const Expr &lanes, const Stmt &s) {
    if (!s.defined()) {
      return s;
    }
    Expr mask = mask_.defined() ? mask_ && lanes : lanes;
    Expr outer = std::exchange(mask_, mask);
    Stmt body = vectorize(s);
    mask_ = outer;
    return If{reduce_lanes(Op::Or, mask), body};
  }

  Stmt vectorize_store(const Stmt &s) {
    const Store &store = *s.as<Store>();
    Expr target = widen(store.target);
    bool is_vector = target.op() == Op::Load && target.type().is_vector();
    if (!is_vector || !lanes_are_distinct(target)) {
      shared_by_lanes_.push_back(store.target->entity->id);
    }
    if (!store.atomic && is_vector) {
      return Store{target, widener_.as_vector(widen(store.value))};
    }
    if (store.atomic && target.type().is_scalar() && !mask_.defined()) {
      if (std::optional<Reduction> reduction = as_reduction(store)) {
        Expr term = reduce_lanes(reduction->op, widener_.as_vector(widen(reduction->term)));
        return Store{target, binary(reduction->op, target, term), true};
      }
    }
    return lane_by_lane(s);
  }

  /// Each lane gets its own elements, side by side, through a new innermost dimension.
  Stmt vectorize_allocate(const Stmt &s) {
    Allocate allocate = *s.as<Allocate>();
    for (Layout::Dimension &dimension : allocate.layout.dimensions) {
      dimension = {widen(dimension.extent), widen(dimension.stride * lanes_)};
      if (dimension.extent.type().is_vector() || dimension.stride.type().is_vector()) {
        return lane_by_lane(s);
      }
    }
    allocate.layout.dimensions.insert(allocate.layout.dimensions.begin(), {lanes_, 1});
    auto add_lane = [&](const Expr &access) {
      if (access->entity->id != allocate.array->id) {
        return access;
      }
      std::vector<Expr> operands{loop_.variable};
      operands.insert(operands.end(), access->operands.begin(), access->operands.end());
      return with_operands(access, std::move(operands));
    };
    allocate.body = vectorize(rewrite(rewrite(allocate.body, Op::Load, add_lane), Op::Address, add_lane));
    return allocate;
  }

  const For &loop_;
  int lanes_;
  Symbols &symbols_;
  LaneWidener widener_;
  /// The active lanes; undefined if all are.
  Expr mask_;
  /// The arrays in which two lanes may store to one element.
  std::vector<uint64_t> shared_by_lanes_;
};

class Vectorizer {
public:
  explicit Vectorizer(Symbols &symbols) : symbols_(symbols) {}

  Stmt vectorize(const Stmt &s) {
    if (s.kind() == StmtKind::Launch) {
      return s;
    }
    if (const auto *loop = s.as<For>(); loop != nullptr && loop->kind == LoopKind::Vectorized) {
      return vectorize_loop(*loop);
    }
    Analyzer::Scope scope = analyzer_.enter(s);
    return map_children(s, [&](const Stmt &child) { return vectorize(child); });
  }

private:
  Stmt vectorize_loop(For loop) {
    Expr extent = analyzer_.simplify(loop.extent);
    int64_t lanes = constant_extent_bound(loop, extent, analyzer_);
    if (lanes > limits::vector_lanes) {
      user_error("Cannot vectorize the loop ", loop.variable->entity->name, " across ", lanes, " lanes: the limit is ",
                 limits::vector_lanes, ". Give vectorize a factor, such as 16.");
    }
    if (!as_int(extent)) {
      Expr limit = symbols_.variable(loop.variable->entity->name + ".extent");
      loop.body = If{loop.variable < limit, loop.body};
      loop.extent = static_cast<int>(lanes);
      return Let{limit, extent, vectorize_loop(loop)};
    }

    budget_.spend_on_loop(loop, lanes, [](const For &inner) { return inner.kind == LoopKind::Vectorized; });
    // Of nested loops the innermost, which runs along memory, gives the lanes. The others give copies of it.
    if (lanes < 2 || contains(loop.body, LoopKind::Vectorized)) {
      std::vector<Stmt> copies;
      copies.reserve(lanes);
      for (int i = 0; i < lanes; i++) {
        copies.push_back(vectorize(simplify(substitute(loop.body, {{loop.variable, i}}), analyzer_)));
      }
      return block(std::move(copies));
    }
    if (!contains(loop.body, StmtKind::Launch)) {
      if (std::optional<Stmt> result = LoopVectorizer(loop, static_cast<int>(lanes), symbols_).run()) {
        return simplify(*result, analyzer_);
      }
    }
    loop.kind = LoopKind::Serial;
    return loop;
  }

  Symbols &symbols_;
  Analyzer analyzer_;
  SizeBudget budget_;
};

} // namespace

void vectorize_loops(Module &module) {
  module.body = Vectorizer(module.program.symbols).vectorize(module.body);
}

} // namespace sylvite::ir
