#include "lower/loops/usual_case.h"

#include <algorithm>

#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

bool is_long_loop(const For &loop) {
  constexpr int longest_short_loop = 4;
  if ((loop.kind != LoopKind::Serial && loop.kind != LoopKind::Parallel) || loop.partition == Partition::Never) {
    return false;
  }
  return loop.partition == Partition::Always || !as_int(loop.extent) || *as_int(loop.extent) > longest_short_loop;
}

Expr UsualCase::condition() const {
  Expr all = boolean(true);
  for (const Expr &e : at_most_zero) {
    all = all && e <= 0;
  }
  for (const Expr &e : conditions) {
    all = all && e;
  }
  return all;
}

namespace {

bool is_pure(const Expr &e) {
  return !e->reads_memory && !e->has_effects;
}

} // namespace

Stmt RelaxedVariables::with(const Variable &variable, Callback<Stmt()> work) {
  positions_[variable.variable] = variables_.size();
  variables_.push_back(variable);
  Stmt result = work();
  variables_.pop_back();
  positions_.erase(variable.variable);
  return result;
}

Stmt RelaxedVariables::with_let(const Let &let, Callback<Stmt()> work) {
  return with({let.variable, is_pure(let.value) ? Interval::point(without_likely(let.value)) : Interval(), Kind::Let},
              work);
}

Stmt RelaxedVariables::narrowed(const Expr &guard, Callback<Stmt()> work) {
  std::vector<std::pair<size_t, Expr>> replaced;
  for (const Expr &part : conjuncts(guard)) {
    bool limits = part.op() == Op::Less || part.op() == Op::LessEqual || part.op() == Op::Equal;
    auto found = limits && as_int(part[1]) ? positions_.find(part[0]) : positions_.end();
    if (found != positions_.end() && variables_[found->second].kind != Kind::Let) {
      Expr &last = variables_[found->second].range.max;
      Expr limit = part.op() == Op::Less ? part[1] - 1 : part[1];
      replaced.emplace_back(found->second, std::exchange(last, last.defined() ? min(last, limit) : limit));
    }
  }
  Stmt result = work();
  for (; !replaced.empty(); replaced.pop_back()) {
    variables_[replaced.back().first].range.max = replaced.back().second;
  }
  return result;
}

const RelaxedVariables::Variable *RelaxedVariables::innermost_in(const Expr &e) const {
  const Variable *innermost = nullptr;
  for (const Expr &variable : find_all(e, Op::Variable)) {
    if (auto found = positions_.find(variable); found != positions_.end()) {
      const Variable *candidate = &variables_[found->second];
      innermost = innermost == nullptr || candidate > innermost ? candidate : innermost;
    }
  }
  return innermost;
}

namespace {

using Kind = RelaxedVariables::Kind;

/// What must hold for one mark to come true for every value of the relaxed variables.
struct Demand {
  std::vector<Expr> at_most_zero, conditions;
  /// Bit `Kind` is set for each kind of variable that it was relaxed over.
  unsigned relaxed_over = 0;

  bool was_relaxed_over(Kind kind) const { return (relaxed_over >> static_cast<int>(kind) & 1) != 0; }
  Expr condition() const { return UsualCase{{}, at_most_zero, conditions}.condition(); }
};

class Relaxer {
public:
  explicit Relaxer(Surroundings &surroundings) : analyzer_(surroundings.analyzer), relaxed_(surroundings.relaxed) {}

  /// Adds what makes `condition` equal `wanted`. False if nothing can be found, or if it never holds.
  bool demand(const Expr &condition, bool wanted, Demand &result) {
    Op op = condition.op();
    if (op == Op::Not) {
      return demand(condition[0], !wanted, result);
    }
    if (op == Op::And || op == Op::Or) {
      return (op == Op::And) == wanted ? demand(condition[0], wanted, result) && demand(condition[1], wanted, result)
                                       : demand_either(condition[0], condition[1], wanted, result);
    }
    if (op < Op::Equal || op > Op::LessEqual || !is_index_type(condition[0].type())) {
      return demand_opaque(wanted ? condition : !condition, result);
    }
    const Expr &a = condition[0];
    const Expr &b = condition[1];
    if (op == Op::Less) {
      return demand_at_most_zero(wanted ? a - b + 1 : b - a, result);
    }
    if (op == Op::LessEqual) {
      return demand_at_most_zero(wanted ? a - b : b - a + 1, result);
    }
    return (op == Op::Equal) == wanted ? demand_at_most_zero(a - b, result) && demand_at_most_zero(b - a, result)
                                       : demand_either(a < b, b < a, true, result);
  }

private:
  bool demand_either(const Expr &a, const Expr &b, bool wanted, Demand &result) {
    Demand first, second;
    bool has_first = demand(a, wanted, first);
    bool has_second = demand(b, wanted, second);
    const Demand &only = has_first ? first : second;
    if (has_first && has_second) {
      result.conditions.push_back(analyzer_.simplify(first.condition() || second.condition()));
    } else {
      result.at_most_zero.insert(result.at_most_zero.end(), only.at_most_zero.begin(), only.at_most_zero.end());
      result.conditions.insert(result.conditions.end(), only.conditions.begin(), only.conditions.end());
    }
    result.relaxed_over |= first.relaxed_over | second.relaxed_over;
    return has_first || has_second;
  }

  bool demand_at_most_zero(const Expr &e, Demand &result) {
    Expr greatest = bound(e, &Interval::max, result);
    if (!greatest.defined() || analyzer_.can_prove(greatest > 0)) {
      return false;
    }
    if (!analyzer_.can_prove(greatest <= 0)) {
      result.at_most_zero.push_back(greatest);
    }
    return true;
  }

  bool demand_opaque(const Expr &condition, Demand &result) {
    Expr least = bound(condition, &Interval::min, result);
    if (!least.defined() || is_false(least)) {
      return false;
    }
    if (!is_true(least)) {
      result.conditions.push_back(least);
    }
    return true;
  }

  /// One end of the values of `e`, free of relaxed variables; undefined if there is none.
  Expr bound(Expr e, Expr Interval::*end, Demand &result) {
    e = analyzer_.simplify(e);
    while (const RelaxedVariables::Variable *inner = relaxed_.innermost_in(e)) {
      result.relaxed_over |= 1U << static_cast<int>(inner->kind);
      if (!inner->range.is_bounded()) {
        return {};
      }
      e = inner->kind == Kind::Let ? analyzer_.simplify(substitute(e, {{inner->variable, inner->range.min}}))
                                   : analyzer_.bounds(e, {{inner->variable, inner->range}}).*end;
      if (!e.defined()) {
        return {};
      }
    }
    return e;
  }

  Analyzer &analyzer_;
  const RelaxedVariables &relaxed_;
};

bool contains_serial_loop(const Stmt &s) {
  bool found = false;
  visit(s, [&](const Stmt &inner) {
    const auto *loop = inner.as<For>();
    found = found || (loop != nullptr && (loop->kind == LoopKind::Serial || loop->kind == LoopKind::Parallel));
    return !found;
  });
  return found;
}

class UsualCaseFinder {
public:
  UsualCaseFinder(const Expr &loop, bool may_defer, Surroundings &surroundings)
      : loop_(loop), may_defer_(may_defer), surroundings_(surroundings), relaxed_(surroundings.relaxed) {}

  UsualCase find(const Stmt &s) {
    result_.body = usual(s);
    // A scalar clamp, such as that of a tail, is cheap beside those that keep a vector's loads from being dense.
    result_.belongs_further_in |= keeps_scalar_clamp_ && !frees_vectors_;
    return std::move(result_);
  }

private:
  Stmt usual(const Stmt &s) {
    if (!s.defined() || result_.belongs_further_in) {
      return s;
    }
    ExprMap<Expr> done;
    statement_ = s;
    Stmt own = map_children(s, [](const Stmt &child) { return child; }, [&](const Expr &e) { return usual(e, done); });
    auto children = [&] { return map_children(own, [&](const Stmt &child) { return usual(child); }); };

    if (const auto *let = own.as<Let>()) {
      return relaxed_.with_let(*let, children);
    }
    if (const auto *loop = own.as<For>()) {
      Kind kind = is_long_loop(*loop) ? Kind::LongLoop : Kind::Other;
      Interval range{0, is_pure(loop->extent) ? without_likely(loop->extent) - 1 : Expr()};
      return relaxed_.with({loop->variable, range, loop->kind == LoopKind::Vectorized ? Kind::VectorLanes : kind},
                           children);
    }
    if (const auto *branch = own.as<If>()) {
      if (is_true(branch->condition)) {
        return usual(branch->then_case);
      }
      Stmt then_case = relaxed_.narrowed(branch->condition, [&] { return usual(branch->then_case); });
      return If{branch->condition, then_case, usual(branch->else_case)};
    }
    return children();
  }

  Expr usual(const Expr &e, ExprMap<Expr> &done) {
    if (!contains_op(e, Op::Likely)) {
      return e;
    }
    if (auto known = done.find(e); known != done.end()) {
      return known->second;
    }
    Expr result = usual_node(e, done);
    return done[e] = result;
  }

  Expr usual_node(const Expr &e, ExprMap<Expr> &done) {
    switch (e.op()) {
    case Op::Likely: {
      // The mark of a value is put back by its Min, Max or Select, if that stays.
      Expr value = usual(e[0], done);
      return !e.type().is_bool() ? value : accept(value, true, false) ? boolean(true) : likely(value);
    }
    case Op::Min:
    case Op::Max:
      return usual_extremum(e, done);
    case Op::Select:
    case Op::Branch:
      return usual_choice(e, done);
    case Op::And:
      return usual(e[0], done) && usual(e[1], done);
    default: {
      std::vector<Expr> operands = e->operands;
      for (Expr &operand : operands) {
        operand = usual(operand, done);
      }
      return with_operands(e, std::move(operands));
    }
    }
  }

  Expr usual_extremum(const Expr &e, ExprMap<Expr> &done) {
    std::vector<Expr> sides{usual(e[0], done), usual(e[1], done)};
    bool first = is_marked(e[0]);
    bool second = is_marked(e[1]);
    if (!first && !second) {
      first = is_marked_extremum(e[0]);
      second = is_marked_extremum(e[1]);
    }
    if (first != second && !e.type().is_bool()) {
      Expr &chosen = sides[first ? 0 : 1];
      const Expr &other = sides[first ? 1 : 0];
      if (accept(e.op() == Op::Min ? chosen <= other : other <= chosen, true, true)) {
        return chosen;
      }
      chosen = likely(chosen);
    }
    return with_operands(e, std::move(sides));
  }

  Expr usual_choice(const Expr &e, ExprMap<Expr> &done) {
    auto side = [&](size_t i) { return usual(e[i].op() == Op::Likely ? e[i][0] : e[i], done); };
    Expr condition = usual(e[0], done);
    // A Select has the effects of both sides, whichever it takes.
    if (e.op() == Op::Select && e->has_effects) {
      return with_operands(e, {condition, side(1), side(2)});
    }
    if (is_true(condition)) {
      return side(1);
    }
    size_t chosen = is_marked(e[1]) == is_marked(e[2]) ? 0 : is_marked(e[1]) ? 1 : 2;
    if (chosen != 0 && accept(condition, chosen == 1, false)) {
      return side(chosen);
    }
    std::vector<Expr> operands{condition, side(1), side(2)};
    if (chosen != 0) {
      operands[chosen] = likely(operands[chosen]);
    }
    return with_operands(e, std::move(operands));
  }

  /// Whether `e` has a mark that no Min, Max or Select within it claims.
  bool is_marked(const Expr &e) {
    if (!contains_op(e, Op::Likely) || e.op() == Op::Likely) {
      return e.op() == Op::Likely;
    }
    if (!e.type().is_int_or_uint() || (e.op() != Op::Cast && (e.op() < Op::Add || e.op() > Op::Div))) {
      return false;
    }
    if (auto known = marked_.find(e); known != marked_.end()) {
      return known->second;
    }
    bool marked = std::any_of(e->operands.begin(), e->operands.end(), [&](const Expr &x) { return is_marked(x); });
    return marked_[e] = marked;
  }

  /// The inner half of a clamp shares its mark with the outer half.
  bool is_marked_extremum(const Expr &e) {
    if ((e.op() == Op::Add || e.op() == Op::Sub) && as_int(e[1])) {
      return is_marked_extremum(e[0]);
    }
    return (e.op() == Op::Min || e.op() == Op::Max) && contains_op(e, Op::Likely) &&
           (is_marked(e[0]) || is_marked(e[1]) || is_marked_extremum(contains_op(e[0], Op::Likely) ? e[0] : e[1]));
  }

  /// Whether a clamp has an effect only in the last iteration of a loop further in. A tile far from every edge may
  /// still have that, so it must not be part of what makes a tile usual.
  bool is_tail_of_inner_loop(const Expr &condition) {
    const RelaxedVariables::Variable *inner = relaxed_.innermost_in(condition);
    if (inner == nullptr || inner->kind != Kind::LongLoop || !inner->range.is_bounded()) {
      return false;
    }
    const Analyzer::Scope before_last = surroundings_.analyzer.bind(inner->variable, {0, inner->range.max - 1});
    return surroundings_.analyzer.can_prove(condition);
  }

  /// Tries to make `condition == wanted` part of the usual case.
  bool accept(const Expr &condition, bool wanted, bool is_clamp) {
    Demand demand;
    if (!is_pure(condition) || !Relaxer(surroundings_).demand(without_likely(condition), wanted, demand)) {
      // It may still hold in most of an inner loop. The copies of a loop's body are partitioned again, so there it need
      // not hold back the other marks, as the tail of a constant extent would hold back a tile's clamps.
      result_.belongs_further_in |= may_defer_ && !loop_.defined() && demand.was_relaxed_over(Kind::LongLoop);
      return false;
    }
    Expr needed = demand.condition();
    bool varies_inside = (demand.relaxed_over & ~(1U << static_cast<int>(Kind::Let))) != 0;
    bool varies_here = loop_.defined() && uses_variable(needed, loop_);
    if (!is_true(needed) && varies_here && is_clamp && is_tail_of_inner_loop(without_likely(condition))) {
      return false;
    }
    if (!is_true(needed) && !varies_here) {
      // The same for the whole call, and false for a clamp across a whole row. It must not spoil the other marks.
      if (varies_inside && !uses_any(needed, surroundings_.varying)) {
        const bool is_cheap = is_clamp && !demand.was_relaxed_over(Kind::VectorLanes) && loop_.defined();
        (is_cheap ? keeps_scalar_clamp_ : result_.belongs_further_in) |=
            may_defer_ && demand.was_relaxed_over(Kind::LongLoop);
        return false;
      }
      if (uses_any(needed, surroundings_.never)) {
        return false;
      }
    }

    frees_vectors_ = frees_vectors_ || (varies_here && demand.was_relaxed_over(Kind::VectorLanes) && is_clamp);
    // A clamp that no loop from here inwards changes is hoisted anyway.
    result_.saves_work = result_.saves_work || demand.was_relaxed_over(Kind::VectorLanes) ||
                         ((varies_inside || varies_here || !is_clamp) && !contains_serial_loop(statement_));
    for (const Expr &e : demand.at_most_zero) {
      add_limit(e);
    }
    for (const Expr &e : demand.conditions) {
      if (conditions_.insert(e).second) {
        result_.conditions.push_back(e);
      }
    }
    return true;
  }

  /// Of limits that differ by a constant, as those of a stencil's taps do, keeps the tightest.
  void add_limit(const Expr &e) {
    Linear rest = linear_form(e);
    int64_t constant = std::exchange(rest.constant, 0);
    auto [found, is_new] = limits_.try_emplace(rest.to_expr(), result_.at_most_zero.size());
    if (is_new) {
      result_.at_most_zero.push_back(e);
    } else if (Expr &old = result_.at_most_zero[found->second]; linear_form(old).constant < constant) {
      old = e;
    }
  }

  const Expr &loop_;
  bool may_defer_;
  Surroundings &surroundings_;
  RelaxedVariables &relaxed_;
  UsualCase result_;
  bool keeps_scalar_clamp_ = false, frees_vectors_ = false;
  /// The one whose expressions are being rewritten.
  Stmt statement_;
  ExprMap<bool> marked_;
  /// Positions in `at_most_zero`, by what is left without the constant.
  ExprMap<size_t> limits_;
  ExprSet conditions_;
};

} // namespace

UsualCase usual_case(const Stmt &s, const Expr &loop, bool may_defer, Surroundings &surroundings) {
  return UsualCaseFinder(loop, may_defer, surroundings).find(s);
}

} // namespace sylvite::ir
