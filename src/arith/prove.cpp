#include "arith/prove.h"

#include <numeric>
#include <tuple>

#include "arith/range.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// How many substitutions one search may try. Very deep atoms are long computations, not coordinates, and get few.
constexpr int proof_steps = 96;
constexpr int range_steps = 384;
constexpr int deep_steps = 6;
constexpr uint32_t deepest_coordinate = 48;
/// Of those about one atom, the newest first.
constexpr int inequalities_tried = 8;

/// A goal that cannot be met, so that the search finds the best bound it can.
constexpr int64_t no_goal = -unbounded;

/// Orders by the variable that was bound last. It is odd if that is a Let variable.
int level_of(Context &context, const Expr &e) {
  if (e.op() == Op::Variable) {
    const Facts *facts = context.facts_of(e);
    return facts ? 2 * facts->level + (facts->definition.defined() ? 1 : 0) : 0;
  }
  if (e->newest_variable == 0) {
    return 0;
  }
  ExprMap<int> &memo = context.memo().levels;
  if (auto found = memo.find(e); found != memo.end()) {
    return found->second;
  }
  int level = 0;
  for (const Expr &operand : e->operands) {
    level = std::max(level, level_of(context, operand));
  }
  return memo[e] = level;
}

bool has_inequalities(const Context &context, const Expr &atom) {
  const Facts *facts = context.facts_of(atom);
  return facts && facts->last_inequality >= 0;
}

/// Whether the term can be replaced without losing anything, by looking at each of its cases.
bool splits_exactly(const Linear::Term &term) {
  Op op = term.atom.op();
  return op == Op::Likely || op == Op::Select || op == Op::Branch || op == (term.coefficient > 0 ? Op::Max : Op::Min);
}

/// Ranks the atoms that hide a Min or a Max. One that is opened early may offer a split before a choice is due.
std::tuple<int, int, uint32_t> nesting_of(Context &context, const Expr &atom) {
  bool has_min = contains_op(atom, Op::Min);
  bool has_max = contains_op(atom, Op::Max);
  if (!(has_min || has_max) || !(is_extreme(atom) || atom.op() == Op::Div)) {
    return {};
  }
  int level = level_of(context, atom);
  return {atom.op() == Op::Div ? 3 : has_min && has_max ? 2 : 1, level % 2 == 1 ? level : 0, atom->depth};
}

/// min(a, max(b, c)) is min(a, b) or min(a, c). Taking those cases first lets each choose its own side of the Min.
Limits distributed_limits(const Linear::Term &term) {
  const Expr &atom = term.atom;
  Op opposite = atom.op() == Op::Min ? Op::Max : Op::Min;
  if (!is_extreme(atom) || splits_exactly(term) || !contains_op(atom, opposite) || !is_index_type(atom.type())) {
    return {};
  }
  int sign = term.coefficient > 0 ? 1 : -1;
  for (size_t side : {0, 1}) {
    Linear operand = short_form(atom[side]);
    const Expr *inner = sole_extreme(operand);
    if (!inner || inner->op() != opposite) {
      continue;
    }
    Limits limits{{}, true};
    for (size_t index : {0, 1}) {
      Linear arm = arm_of(operand, *inner, index);
      if (!arm.fits()) {
        return {};
      }
      Expr narrower = binary(atom.op(), atom[1 - side], arm.to_expr());
      limits.forms.push_back(combine(single_term(atom), sign, single_term(narrower), -sign));
    }
    return limits;
  }
  return {};
}

class Search {
public:
  enum class Aim : uint8_t { Proof, BestBound };

  Search(Context &context, const Linear &form, Aim aim)
      : context_(context), proving_(context.proving, true), aim_(aim) {
    auto is_deep = [](const Linear::Term &term) { return term.atom->depth > deepest_coordinate; };
    steps_left_ = std::any_of(form.terms.begin(), form.terms.end(), is_deep) ? deep_steps
                  : aim == Aim::Proof                                        ? proof_steps
                                                                             : range_steps;
  }

  /// A constant that is at least `form`. It stops as soon as it has one that is at most `goal`.
  int64_t upper_bound(Linear form, int64_t goal) {
    Range rough = range_of_terms(context_, form);
    bool is_hopeless = aim_ == Aim::Proof && rough.min > goal;
    goal = std::max(goal, rough.min);
    if (rough.max <= goal || is_hopeless || form.overflowed || --steps_left_ < 0 || !bound_lone_terms(form) ||
        form.terms.empty()) {
      return rough.max;
    }
    int64_t offset = std::exchange(form.constant, 0);
    int64_t factor = form.common_factor();
    for (Linear::Term &term : form.terms) {
      term.coefficient /= factor;
    }
    auto inner = [&](int64_t value) { return upper_end(floor_div(Wide{value} - offset, factor)); };
    int64_t known = rough.has_max() ? inner(rough.max) : unbounded;
    int64_t best = solve(std::move(form), goal == no_goal ? no_goal : inner(goal), known);
    return best < known ? std::min(rough.max, upper_end(Wide{best} * factor + offset)) : rough.max;
  }

private:
  struct Solved {
    Linear form;
    int64_t goal, bound;
  };

  /// Different cases often lead to the same form.
  int64_t solve(Linear form, int64_t goal, int64_t known) {
    for (const Solved &solved : solved_) {
      bool tried_everything = solved.bound > solved.goal && (aim_ == Aim::BestBound || goal <= solved.goal);
      if ((solved.bound <= goal || tried_everything) && solved.form.terms == form.terms) {
        return solved.bound;
      }
    }
    int64_t bound = eliminate_one(form, goal, known);
    solved_.push_back({std::move(form), goal, bound});
    return bound;
  }

  /// Replaces the terms that can cancel with nothing by constants. Returns false if one is unbounded.
  bool bound_lone_terms(Linear &form) {
    uint64_t seen = 0;
    uint64_t shared = context_.related_mask();
    for (const Linear::Term &term : form.terms) {
      shared |= seen & mask_of(term.atom);
      seen |= mask_of(term.atom);
    }
    Range lone{0, 0};
    std::erase_if(form.terms, [&](const Linear::Term &term) {
      bool is_lone = (mask_of(term.atom) & shared) == 0;
      if (is_lone) {
        lone = lone + range_of(context_, term.atom) * Range::point(term.coefficient);
      }
      return is_lone;
    });
    form = std::move(form) + lone.max;
    return lone.has_max() && !form.overflowed;
  }

  const Linear::Term &choose_term(const Linear &form) {
    for (const Linear::Term &term : form.terms) {
      if (splits_exactly(term) && !has_inequalities(context_, term.atom)) {
        return term;
      }
    }
    const Linear::Term *chosen = &innermost_term(context_, form);
    if (is_extreme(chosen->atom) && !has_inequalities(context_, chosen->atom)) {
      for (const Linear::Term &term : form.terms) {
        chosen = nesting_of(context_, term.atom) > nesting_of(context_, chosen->atom) ? &term : chosen;
      }
    }
    return *chosen;
  }

  /// The bound that follows from `limit <= 0`, in which the term's atom has a coefficient of the same sign.
  int64_t substitute(const Linear &form, const Linear::Term &term, const Linear &limit, int64_t goal) {
    int64_t in_limit = limit.coefficient_of(term.atom);
    if (steps_left_ < 0 || in_limit == 0 || (in_limit > 0) != (term.coefficient > 0)) {
      return unbounded;
    }
    int64_t common = std::gcd(in_limit, term.coefficient);
    int64_t scale = std::abs(in_limit) / common;
    int64_t scaled_goal = goal == no_goal ? no_goal : upper_end(Wide{goal} * scale + scale - 1);
    int64_t bound = upper_bound(combine(form, scale, limit, -std::abs(term.coefficient) / common), scaled_goal);
    return bound == unbounded ? unbounded : floor_div(bound, scale);
  }

  int64_t eliminate_one(const Linear &form, int64_t goal, int64_t best) {
    const Linear::Term &term = choose_term(form);
    const Facts *facts = context_.facts_of(term.atom);
    int index = facts ? facts->last_inequality : -1;
    for (int tried = 0; index >= 0 && tried < inequalities_tried && best > goal; tried++) {
      const Inequality &inequality = context_.inequality(index);
      best = std::min(best, substitute(form, term, inequality.form, goal));
      index = inequality.previous;
    }
    if (best <= goal) {
      return best;
    }

    Limits limits = distributed_limits(term);
    if (limits.forms.empty()) {
      limits = limits_of(context_, term.atom, term.coefficient > 0 ? 1 : -1);
    }
    if (limits.are_alternatives) {
      int64_t worst = no_goal;
      for (const Linear &limit : limits.forms) {
        worst = std::max(worst, substitute(form, term, limit, std::max(goal, worst)));
        if (worst >= best || (aim_ == Aim::Proof && worst > goal)) {
          worst = best;
          break;
        }
      }
      best = std::min(best, worst);
    } else {
      for (size_t i = 0; i < limits.forms.size() && best > goal; i++) {
        best = std::min(best, substitute(form, term, limits.forms[i], goal));
      }
    }

    // The operands of a Min or a Max, or the value of a Let, say all that its own range does.
    bool is_spelled_out = facts ? facts->definition.defined() && !facts->is_narrowed : is_extreme(term.atom);
    if (best <= goal || form.terms.size() == 1 || is_spelled_out) {
      return best;
    }
    if (Range own = range_of(context_, term.atom) * Range::point(term.coefficient); own.has_max()) {
      best = std::min(best, upper_bound(combine(form, 1, single_term(term.atom), -term.coefficient) + own.max, goal));
    }
    return best;
  }

  Context &context_;
  Override<bool> proving_;
  Aim aim_;
  int steps_left_;
  std::vector<Solved> solved_;
};

} // namespace

const Linear::Term &innermost_term(Context &context, const Linear &form) {
  const Linear::Term *innermost = &form.terms[0];
  int deepest = -1;
  for (const Linear::Term &term : form.terms) {
    if (int level = form.terms.size() > 1 ? level_of(context, term.atom) : 0;
        level > deepest || (level == deepest && term.atom->depth >= innermost->atom->depth)) {
      deepest = level;
      innermost = &term;
    }
  }
  return *innermost;
}

void reduce_inequality(Linear &form) {
  if (int64_t factor = form.common_factor(); factor > 1) {
    for (Linear::Term &term : form.terms) {
      term.coefficient /= factor;
    }
    form.constant = -floor_div(-form.constant, factor);
  }
}

Slack alignment_slack(Context &context, const Linear &form) {
  auto [modulus, remainder] = alignment_of(context, form);
  if (modulus <= 1) {
    return {};
  }
  return {floor_mod(-remainder, modulus), floor_mod(remainder - 1, modulus)};
}

bool proves_at_most_zero(Context &context, const Linear &form) {
  Range rough = range_of_terms(context, form);
  if (rough.max <= 0 || rough.min > 0 || context.proving) {
    return rough.max <= 0;
  }
  int64_t goal = alignment_slack(context, form).above;
  return Search(context, form, Search::Aim::Proof).upper_bound(form, goal) <= goal;
}

bool proves_at_most(Context &context, const Expr &a, const Expr &b) {
  if (a.type().is_vector()) {
    return range_of(context, a).max <= range_of(context, b).min;
  }
  return proves_at_most_zero(context, short_form(a) - short_form(b));
}

Range tighten(Context &context, const Linear &form, Range known) {
  if (known.is_point()) {
    return known;
  }
  int64_t max = Search(context, form, Search::Aim::BestBound).upper_bound(form, no_goal);
  int64_t min = -Search(context, form, Search::Aim::BestBound).upper_bound(form * -1, no_goal);
  return intersect(known, {min, max});
}

} // namespace sylvite::ir
