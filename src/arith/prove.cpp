#include "arith/prove.h"

#include <numeric>

#include "arith/range.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// How many substitutions one search may try, and how many inequalities about one atom.
constexpr int search_steps = 160;
constexpr int inequalities_tried = 8;

/// A goal that cannot be met, so that the search finds the best bound it can.
constexpr int64_t no_goal = -unbounded;

int level_of(Context &context, const Expr &e) {
  if (e.op() == Op::Variable) {
    const Facts *facts = context.facts_of(e);
    return facts ? facts->level : 0;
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
std::pair<int, uint32_t> nesting_of(const Expr &atom) {
  bool has_min = contains_op(atom, Op::Min);
  bool has_max = contains_op(atom, Op::Max);
  if (!(has_min || has_max) || !(is_extreme(atom) || atom.op() == Op::Div)) {
    return {0, 0};
  }
  return {atom.op() == Op::Div ? 3 : has_min && has_max ? 2 : 1, atom->depth};
}

class Search {
public:
  explicit Search(Context &context) : context_(context), proving_(context.proving, true) {}

  /// A constant that is at least `form`. It stops as soon as it has one that is at most `goal`.
  int64_t upper_bound(Linear form, int64_t goal) {
    Range rough = range_of_terms(context_, form);
    bool is_hopeless = goal != no_goal && rough.min > goal;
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
    int64_t best = eliminate_one(form, goal == no_goal ? no_goal : inner(goal), known);
    return best < known ? std::min(rough.max, upper_end(Wide{best} * factor + offset)) : rough.max;
  }

private:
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
        chosen = nesting_of(term.atom) > nesting_of(chosen->atom) ? &term : chosen;
      }
    }
    return *chosen;
  }

  /// The bound that follows from `limit <= 0`, in which the term's atom has a coefficient of the same sign.
  int64_t substitute(const Linear &form, const Linear::Term &term, const Linear &limit, int64_t goal) {
    int64_t in_limit = limit.coefficient_of(term.atom);
    if (in_limit == 0 || (in_limit > 0) != (term.coefficient > 0)) {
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

    Limits limits = limits_of(context_, term.atom, term.coefficient > 0 ? 1 : -1);
    if (limits.are_alternatives) {
      int64_t worst = -unbounded;
      for (const Linear &limit : limits.forms) {
        worst = std::max(worst, substitute(form, term, limit, goal));
        if (worst >= best || (goal != no_goal && worst > goal)) {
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

    // The operands of a Min or a Max say all that its own range does.
    Range own = range_of(context_, term.atom) * Range::point(term.coefficient);
    if (best > goal && own.has_max() && form.terms.size() > 1 && (facts || !is_extreme(term.atom))) {
      best = std::min(best, upper_bound(combine(form, 1, single_term(term.atom), -term.coefficient) + own.max, goal));
    }
    return best;
  }

  Context &context_;
  Override<bool> proving_;
  int steps_left_ = search_steps;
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

bool proves_at_most_zero(Context &context, const Linear &form) {
  Range rough = range_of_terms(context, form);
  if (rough.max <= 0 || rough.min > 0 || context.proving) {
    return rough.max <= 0;
  }
  return Search(context).upper_bound(form, 0) <= 0;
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
  int64_t max = Search(context).upper_bound(form, no_goal);
  int64_t min = -Search(context).upper_bound(form * -1, no_goal);
  return intersect(known, {min, max});
}

} // namespace sylvite::ir
