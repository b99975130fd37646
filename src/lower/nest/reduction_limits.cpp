#include "lower/nest/reduction_limits.h"

#include <algorithm>

#include "arith/data.h"
#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Factors and constants beyond these would leave the values no room.
constexpr int64_t largest_limit_factor = 1 << 12, largest_limit_constant = 1 << 27;
/// Trying a select's condition costs a simplification of the whole update.
constexpr size_t most_selects_tried = 8;

bool compares_indices(const Expr &e) {
  return e.op() >= Op::Equal && e.op() <= Op::LessEqual && is_index_type(e[0].type());
}

/// `e` without the marks and the widening that keep its value.
Expr bare(const Expr &e) {
  const bool widens = e.op() == Op::Cast && e.type() == Int(64) && e[0].type() == Int(32);
  return widens || is_data_mark(e) || e.op() == Op::Likely ? bare(e[0]) : e;
}

bool is_identity(Op op, const Expr &e) {
  auto is = [&](int value) { return e.type().is_float() ? as_float(e) == value : is_constant(e, value); };
  switch (op) {
  case Op::Add:
  case Op::Sub:
    return is(0);
  case Op::Mul:
    return is(1);
  case Op::Min:
    return e == type_max(e.type());
  case Op::Max:
    return e == type_min(e.type());
  default:
    return false;
  }
}

class LimitFinder {
public:
  LimitFinder(const Function &function, const Stage &stage, Analyzer &analyzer)
      : function_(function), stage_(stage), analyzer_(analyzer),
        variables_(function.variables.begin(), function.variables.end()) {
    for (const ReductionVariable &r : stage.reduction) {
      variables_.insert(r.variable);
      rvars_.insert(r.variable);
    }
  }

  std::vector<ReductionLimit> find() {
    // The followers run in a leader's loops, so only what holds for all of them may narrow those.
    const Expr &support = stage_.online.support;
    for (const Expr &condition : conjuncts(support.defined() ? support : stage_.predicate)) {
      if (ReductionLimit limit = limit_of(condition, true); !limit.inequalities.empty()) {
        limits_.push_back(std::move(limit));
      }
    }
    const bool has_effects = std::ranges::any_of(stage_.values, [](const Expr &e) { return e->has_effects; });
    if (!has_effects && !support.defined() && !stage_.predicate->has_effects &&
        stage_.values.size() == function_.arrays.size()) {
      std::ranges::for_each(stage_.values, [&](const Expr &value) { try_selects(value); });
    }
    return stage_.predicate->has_effects ? std::vector<ReductionLimit>() : std::move(limits_);
  }

private:
  void try_selects(const Expr &value) {
    visit(value, [&](const Expr &node) {
      if (compares_indices(node) && tried_.size() < most_selects_tried && uses_any(node, rvars_) &&
          tried_.insert(node).second) {
        for (bool holds : {true, false}) {
          ReductionLimit limit = limit_of(node, holds);
          if (!limit.inequalities.empty() && changes_nothing_if(node, !holds)) {
            limits_.push_back(std::move(limit));
          }
        }
      }
      return node.op() != Op::Load;
    });
  }

  bool changes_nothing_if(const Expr &condition, bool holds) {
    for (size_t i = 0; i < stage_.values.size(); i++) {
      ExprMap<Expr> known{{condition, boolean(holds)}};
      auto is_outside_loads = [](const Expr &node) { return node.op() != Op::Load; };
      const Expr value = analyzer_.simplify(
          without_likely(rewrite(stage_.values[i], is_outside_loads, [](const Expr &node) { return node; }, &known)));
      const Expr old = analyzer_.simplify(without_likely(load(function_.arrays[i], stage_.args)));
      auto keeps = [&](size_t side) { return value[side] == old && is_identity(value.op(), value[1 - side]); };
      const bool is_binary = value->operands.size() == 2 && !value->strict;
      if (value != old && !(is_binary && (keeps(0) || (value.op() != Op::Sub && keeps(1))))) {
        return false;
      }
    }
    return true;
  }

  ReductionLimit limit_of(const Expr &condition, bool holds) {
    ReductionLimit limit{condition, holds, {}};
    Expr e = bare(condition);
    for (; e.op() == Op::Not; e = bare(e[0])) {
      holds = !holds;
    }
    if (!compares_indices(e) || e->has_effects) {
      return limit;
    }
    if (e.op() == Op::Less || e.op() == Op::LessEqual) {
      add(limit, e[holds ? 0 : 1], e[holds ? 1 : 0], (e.op() == Op::Less) == holds ? 1 : 0);
    } else if ((e.op() == Op::Equal) == holds) {
      add(limit, e[0], e[1], 0);
      add(limit, e[1], e[0], 0);
    }
    return limit;
  }

  /// Adds that low + gap <= high.
  void add(ReductionLimit &limit, const Expr &low, const Expr &high, int gap) {
    const Expr a = bare(low), b = bare(high);
    if (a.op() == Op::Max || b.op() == Op::Min) {
      for (const Expr &side : (a.op() == Op::Max ? a : b)->operands) {
        add(limit, a.op() == Op::Max ? side : a, a.op() == Op::Max ? b : side, gap);
      }
      return;
    }
    LimitInequality inequality{gap, {}};
    if (!gather(inequality, a, 1) || !gather(inequality, b, -1) || !uses_any(inequality.coordinates, rvars_)) {
      limit.is_complete = false;
      return;
    }
    inequality.coordinates = analyzer_.simplify(inequality.coordinates);
    const auto &terms = inequality.terms;
    inequality.is_plain = terms.size() == 1 && (terms[0].value == a || terms[0].value == b);
    limit.inequalities.push_back(std::move(inequality));
  }

  /// Adds factor * e. False if it has a part that mixes the stage's variables with other values.
  bool gather(LimitInequality &sum, const Expr &marked, int64_t factor) {
    const Expr e = bare(marked);
    if (std::abs(factor) > largest_limit_factor || e->depth > 64) {
      return false;
    }
    auto is_small = [](const Expr &part) {
      return as_int(part) > -largest_limit_constant && as_int(part) < largest_limit_constant;
    };
    if (is_small(e) && std::abs(*as_int(e) * factor) < largest_limit_constant) {
      sum.coordinates = sum.coordinates + static_cast<int>(*as_int(e) * factor);
      return true;
    }
    if (is_value(e)) {
      sum.terms.push_back({e, static_cast<int>(factor)});
      return true;
    }
    if (e.op() == Op::Add || e.op() == Op::Sub) {
      return gather(sum, e[0], factor) && gather(sum, e[1], e.op() == Op::Add ? factor : -factor);
    }
    if (e.op() == Op::Mul && (is_small(e[0]) || is_small(e[1]))) {
      const size_t constant_side = is_small(e[0]) ? 0 : 1;
      return gather(sum, e[1 - constant_side], factor * *as_int(e[constant_side]));
    }
    if ((e.op() == Op::Div || e.op() == Op::Mod) && is_small(e[1]) && as_int(e[1]) > 0 && e.type() == Int(32)) {
      LimitInequality inner{0, {}};
      if (!gather(inner, e[0], 1) || !inner.terms.empty()) {
        return false;
      }
      sum.coordinates = sum.coordinates + binary(e.op(), inner.coordinates, e[1]) * static_cast<int>(factor);
      return true;
    }
    sum.coordinates = variables_.contains(e) ? sum.coordinates + e * static_cast<int>(factor) : sum.coordinates;
    return variables_.contains(e);
  }

  /// Whether the stage's variables appear in `e` only in the indices of Loads.
  bool is_value(const Expr &e) const {
    bool has_variable = false;
    visit(e, [&](const Expr &node) {
      has_variable = has_variable || (node.op() == Op::Variable && variables_.contains(node));
      return node.op() != Op::Load;
    });
    return !has_variable;
  }

  const Function &function_;
  const Stage &stage_;
  Analyzer &analyzer_;
  ExprSet variables_, rvars_, tried_;
  std::vector<ReductionLimit> limits_;
};

} // namespace

std::vector<ReductionLimit> find_reduction_limits(const Function &function, const Stage &stage, Analyzer &analyzer) {
  return stage.reduction.empty() ? std::vector<ReductionLimit>() : LimitFinder(function, stage, analyzer).find();
}

} // namespace sylvite::ir
