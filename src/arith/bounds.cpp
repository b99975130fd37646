#include "arith/bounds.h"

#include <algorithm>

#include "arith/finite.h"
#include "arith/interval.h"
#include "arith/learn.h"
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Bounding an arm under its condition shares no work with the rest, so it is kept to small arms near the top.
constexpr int most_nested_cases = 2;
constexpr uint32_t deepest_conditional_arm = 16;

/// Whether `e` can be the end of an Interval as it stands.
bool may_be_end(const Expr &e) {
  return !e->reads_memory && !e->has_effects && !contains_op(e, Op::Likely) && !contains_op(e, Op::PromiseAtLeast) &&
         !contains_op(e, Op::PromiseAtMost) && !contains_op(e, Op::Undefined) && !contains_op(e, Op::Call);
}

class Bounder {
public:
  Bounder(Context &context, const ExprMap<Interval> &ranges, Floats floats)
      : context_(context), ranges_(ranges), floats_(floats) {}

  /// `e` must be in normal form.
  Interval bound(const Expr &e) {
    if (e.op() == Op::Constant) {
      return Interval::point(e);
    }
    if (auto found = done_.find(e); found != done_.end()) {
      return found->second;
    }
    Interval result = e.type().is_scalar() ? compute(e) : Interval();
    return done_[e] = result;
  }

private:
  Interval compute(const Expr &e) {
    switch (e.op()) {
    case Op::Variable:
      return bound_variable(e);
    case Op::String:
    case Op::Builtin:
      return Interval::point(e);
    case Op::Likely:
    case Op::Print:
      return bound(e[0]);
    case Op::Require:
      return bound(e[1]);
    case Op::PromiseAtLeast:
    case Op::PromiseAtMost:
      return bound_promise(e);
    case Op::Select:
    case Op::Branch:
      return bound_choice(e);
    default:
      break;
    }
    // What an extern stage says that it needs is known once its question is.
    bool is_query = e.op() == Op::Call && !e->has_effects && intrinsic_of(e).has_value();
    if (!is_query && (e.op() < Op::Math || e.op() > Op::ShiftRight)) {
      return interval_of_type(e.type());
    }
    if (is_sum(e)) {
      if (Linear form = short_form(e); form.terms.size() != 1 || form.terms[0].atom != e) {
        return bound_sum(form);
      }
    }
    std::vector<Interval> operands;
    std::vector<Expr> points;
    for (const Expr &operand : e->operands) {
      operands.push_back(bound(operand));
      if (operands.back().is_point()) {
        points.push_back(operands.back().min);
      }
    }
    if (points.size() == operands.size()) {
      return Interval::point(simplify(context_, with_operands(e, std::move(points))));
    }
    if (is_query) {
      return interval_of_type(e.type());
    }
    const Interval result = interval_of_operation(context_, e, operands);
    return is_float_to_integer(e) ? if_finite({e[0]}, result, e.type()) : result;
  }

  /// `ends` for the calls in which these floats are finite, and the whole integer type for the others.
  Interval if_finite(const std::vector<Expr> &values, const Interval &ends, Type type) {
    Expr holds = boolean(true);
    for (size_t i = 0; i < values.size() && floats_ == Floats::Any; i++) {
      holds = simplify(context_, holds && finite_over(values[i], [&](const Expr &e) { return bound(e); }));
    }
    if (is_false(holds)) {
      return interval_of_type(type);
    }
    auto end = [&](const Expr &given, const Expr &otherwise) {
      return given.defined() ? simplify(context_, select(holds, given, otherwise)) : Expr();
    };
    return {end(ends.min, type_min(type)), end(ends.max, type_max(type))};
  }

  Interval bound_variable(const Expr &variable) {
    auto found = ranges_.find(variable);
    if (found == ranges_.end()) {
      return Interval::point(variable);
    }
    Interval all = interval_of_type(variable.type());
    auto end = [&](Expr Interval::*side) {
      const Expr &given = found->second.*side;
      if (!given.defined()) {
        return all.*side;
      }
      return may_be_end(given) ? simplify(context_, given) : bounds_of(context_, given, {}).*side;
    };
    return {end(&Interval::min), end(&Interval::max)};
  }

  Interval bound_promise(const Expr &e) {
    Interval value = bound(e[0]);
    Interval limit = bound(e[1]);
    Op op = e.op() == Op::PromiseAtLeast ? Op::Max : Op::Min;
    const Expr &promised = op == Op::Max ? limit.min : limit.max;
    auto end = [&](const Expr &given, bool is_promised_side) {
      // A constant at the other end stays one, even if the promise could leave nothing between the two.
      if (!given.defined() || !promised.defined() || (!is_promised_side && given.op() == Op::Constant)) {
        return !given.defined() && is_promised_side ? promised : given;
      }
      return simplify(context_, binary(op, given, promised));
    };
    return {end(value.min, op == Op::Max), end(value.max, op == Op::Min)};
  }

  Expr finish(const std::optional<Linear> &sum) {
    return sum && sum->fits() ? simplify(context_, sum->to_expr()) : Expr();
  }

  Interval bound_sum(const Linear &form) {
    Linear fixed{form.type, form.constant, {}};
    Linear moving{form.type, 0, {}};
    std::optional<Linear> least = moving;
    std::optional<Linear> greatest = moving;
    for (const Linear::Term &term : form.terms) {
      Interval part = bound(term.atom);
      if (part.is_point()) {
        fixed = combine(fixed, 1, short_form(part.min), term.coefficient);
        continue;
      }
      moving.terms.push_back(term);
      auto add = [&](std::optional<Linear> &sum, const Expr &end) {
        sum = sum && end.defined() ? std::optional(combine(*sum, 1, short_form(end), term.coefficient)) : std::nullopt;
      };
      add(least, term.coefficient > 0 ? part.min : part.max);
      add(greatest, term.coefficient > 0 ? part.max : part.min);
    }
    auto end = [&](const std::optional<Linear> &sum) { return finish(sum ? std::optional(*sum + fixed) : sum); };
    Interval result{end(least), end(greatest)};
    if (moving.terms.size() < 2) {
      return result;
    }
    if (Interval by_sides = bound_by_sides(form, moving); by_sides.is_bounded()) {
      result = by_sides;
    } else if (Interval factored = bound_by_factoring(form, moving); factored.is_bounded()) {
      result = factored;
    }
    // Terms may move together, as in x - (x / 8) * 8.
    Range together = range_of(context_, moving);
    Range apart = range_of_terms(context_, moving);
    auto offset = [&](int64_t value, bool is_better) { return is_better ? finish(fixed + value) : Expr(); };
    return overlap(context_, result,
                   {offset(together.min, together.min > apart.min), offset(together.max, together.max < apart.max)});
  }

  /// Whether a sum lacks the atom, or would once it is taken into a min or max that `side`, a part of it, has.
  static bool cancels_in(const Linear &sum, const Expr &side, const Expr &atom) {
    return sum.coefficient_of(atom) == 0 || std::ranges::any_of(short_form(side).terms, [&](const Linear::Term &term) {
             return (term.atom.op() == Op::Min || term.atom.op() == Op::Max) &&
                    std::ranges::any_of(term.atom->operands, [&](const Expr &inner) {
                      return combine(sum, 1, short_form(inner), sum.coefficient_of(term.atom)).coefficient_of(atom) ==
                             0;
                    });
           });
  }

  /// Takes a sum into a min or max that another of its terms cancels in, as in 8x + min(n - 8x, 8).
  Interval bound_by_sides(const Linear &form, const Linear &moving) {
    for (const Linear::Term &term : moving.terms) {
      const Expr &atom = term.atom;
      if ((atom.op() != Op::Min && atom.op() != Op::Max) || nested_extremes_ >= most_nested_cases) {
        continue;
      }
      Linear rest = combine(form, 1, single_term(atom), -term.coefficient);
      Linear a = combine(rest, 1, short_form(atom[0]), term.coefficient);
      Linear b = combine(rest, 1, short_form(atom[1]), term.coefficient);
      auto cancels = [&](const Linear::Term &other) {
        return other.atom != atom && (cancels_in(a, atom[0], other.atom) || cancels_in(b, atom[1], other.atom));
      };
      if (a.fits() && b.fits() && std::ranges::any_of(moving.terms, cancels)) {
        nested_extremes_++;
        std::vector<Interval> sides{bound_sum(a), bound_sum(b)};
        nested_extremes_--;
        Op op = (atom.op() == Op::Min) == (term.coefficient > 0) ? Op::Min : Op::Max;
        return interval_of_operation(context_, binary(op, atom[0], atom[1]), sides);
      }
    }
    return {};
  }

  /// Undoes the simplifier's x * (n - 1) = x * n - x, whose terms would be bounded as if they moved apart.
  Interval bound_by_factoring(const Linear &form, const Linear &moving) {
    const auto moves = [&](const Expr &e) { return !bound(e).is_point(); };
    for (const auto &[atom, coefficient] : moving.terms) {
      std::vector<Expr> factors = factors_of(atom);
      if (factors.size() < 2 || std::ranges::count_if(factors, moves) != 1) {
        continue;
      }
      const Expr shared = *std::ranges::find_if(factors, moves);
      const Linear terms = short_form(shared);
      const auto first = std::ranges::find_if(terms.terms, moves, &Linear::Term::atom);
      const int64_t multiple = first == terms.terms.end() ? 0 : form.coefficient_of(first->atom) / first->coefficient;
      const Linear rest = combine(combine(form, 1, single_term(atom), -coefficient), 1, terms, -multiple);
      const auto remains = [&](const Linear::Term &term) {
        return rest.coefficient_of(term.atom) != 0 && moves(term.atom);
      };
      if (multiple == 0 || !rest.fits() || std::ranges::any_of(terms.terms, remains)) {
        continue;
      }
      std::erase(factors, shared);
      const Interval others = bound(simplify(context_, product_of(std::move(factors))));
      const Expr scale = others.is_point() ? finish(short_form(others.min) * coefficient + multiple) : Expr();
      if (!scale.defined()) {
        continue;
      }
      // Terms that rise and fall together lose nothing apart.
      const Range sign = range_of(context_, others.min) * Range::point(coefficient);
      if (multiple > 0 ? sign.min >= 0 : sign.max <= 0) {
        continue;
      }
      const Interval product = interval_of_operation(context_, shared * scale, {bound(shared), Interval::point(scale)});
      const Interval remainder = bound_sum(rest);
      const auto sum = [&](const Expr &a, const Expr &b) {
        return a.defined() && b.defined() ? finish(short_form(a) + short_form(b)) : Expr();
      };
      return {sum(product.min, remainder.min), sum(product.max, remainder.max)};
    }
    return {};
  }

  /// Narrows the bounds of each atom of `form <= 0` by those of the others, for `inner` to use.
  void narrow_atoms(const Linear &form, Bounder &inner) {
    for (const auto &[atom, coefficient] : form.terms) {
      Interval known = inner.narrowed_.contains(atom) ? inner.narrowed_[atom] : bound(atom);
      if (std::abs(coefficient) != 1 || known.is_point() || !form.fits()) {
        continue;
      }
      Interval limit = bound_sum(combine(form, -coefficient, single_term(atom), 1));
      (coefficient > 0 ? limit.min : limit.max) = Expr();
      inner.narrowed_[atom] = overlap(context_, known, limit);
    }
  }

  void narrow_by(const Expr &condition, Bounder &inner) {
    if (is_index_type(condition[0].type())) {
      narrow_atoms(difference_of(condition), inner);
      return;
    }
    for (size_t side : {0, 1}) {
      std::optional<int64_t> number = as_int(condition[1 - side]);
      if (number && *number < unbounded) {
        int64_t gap = condition.op() == Op::Less ? 1 : 0;
        Range limit = side == 0 ? Range{-unbounded, *number - gap} : Range{*number + gap, unbounded};
        const Expr &subject = condition[side];
        Interval known = inner.narrowed_.contains(subject) ? inner.narrowed_[subject] : bound(subject);
        inner.narrowed_[subject] = overlap(context_, known, interval_of_range(limit, subject.type()));
      }
    }
  }

  /// The bounds on `value` that `form <= 0` states outright, as 2x + y < n does for 2x + y.
  Interval stated_bounds(const Linear &value, const Linear &form) {
    auto fixed = [&](const Linear &rest) {
      Interval interval = rest.fits() ? bound_sum(rest) : Interval();
      return interval.is_point() ? interval.min : Expr();
    };
    return {fixed(value + form), fixed(value - form)};
  }

  /// Appends inequalities of integers that are true wherever `condition` has the value `holds`.
  void append_inequalities(const Expr &condition, bool holds, std::vector<Expr> &found) {
    // Each costs a proof, and one that is left out only loosens a bound.
    constexpr size_t most_inequalities = 8;
    if (found.size() >= most_inequalities) {
      return;
    }
    if (condition.op() == Op::Not) {
      append_inequalities(condition[0], !holds, found);
    } else if (condition.op() == (holds ? Op::And : Op::Or)) {
      append_inequalities(condition[0], holds, found);
      append_inequalities(condition[1], holds, found);
    } else if (condition.op() == (holds ? Op::Or : Op::And)) {
      // If one side never decides it, the other must.
      for (size_t side : {0, 1}) {
        if (const Interval value = bound(condition[side]); holds ? is_false(value.max) : is_true(value.min)) {
          return append_inequalities(condition[1 - side], holds, found);
        }
      }
    } else if ((condition.op() == Op::Less || condition.op() == Op::LessEqual) &&
               condition[0].type().is_int_or_uint()) {
      found.push_back(holds ? condition : opposite_comparison(condition));
    }
  }

  Interval bound_arm(const Expr &arm, const Expr &condition) {
    if (nested_conditions_ >= most_nested_cases || std::max(arm->depth, condition->depth) > deepest_conditional_arm ||
        (mask_of(arm) & mask_of(condition)) == 0) {
      return bound(arm);
    }
    Bounder inner(context_, ranges_, floats_);
    inner.nested_conditions_ = nested_conditions_ + 1;
    inner.narrowed_ = narrowed_;
    std::vector<Expr> inequalities;
    append_inequalities(condition, true, inequalities);
    for (const Expr &inequality : inequalities) {
      narrow_by(inequality, inner);
    }
    inner.done_ = inner.narrowed_;
    Interval result = inner.narrowed_.empty() ? bound(arm) : inner.bound(arm);
    for (const Expr &inequality : inequalities) {
      if (is_index_type(arm.type()) && inequality[0].type() == arm.type()) {
        result = overlap(context_, result, stated_bounds(short_form(arm), difference_of(inequality)));
      }
    }
    return result;
  }

  Interval bound_choice(const Expr &e) {
    // Where a value is undefined, nothing depends on it.
    if (e[1].op() == Op::Undefined || e[2].op() == Op::Undefined) {
      return bound(e[e[1].op() == Op::Undefined ? 2 : 1]);
    }
    Interval condition = bound(e[0]);
    if (is_true(condition.min) || is_false(condition.max)) {
      return bound(e[is_true(condition.min) ? 1 : 2]);
    }
    if (!condition.is_point()) {
      // An end that if_finite made, now bounded over a loop further out.
      const bool is_end = e.type().is_int_or_uint() && (e[2] == type_min(e.type()) || e[2] == type_max(e.type()));
      if (const std::vector<Expr> values = is_end ? tested_for_finite(e[0]) : std::vector<Expr>(); !values.empty()) {
        return if_finite(values, bound(e[1]), e.type());
      }
      return hull_of(context_, bound_arm(e[1], e[0]), bound_arm(e[2], simplify(context_, !e[0])));
    }
    Interval a = bound(e[1]);
    Interval b = bound(e[2]);
    auto choose = [&](const Expr &x, const Expr &y) {
      return x.defined() && y.defined() ? simplify(context_, select(condition.min, x, y)) : Expr();
    };
    return {choose(a.min, b.min), choose(a.max, b.max)};
  }

  Context &context_;
  const ExprMap<Interval> &ranges_;
  Floats floats_;
  ExprMap<Interval> done_;
  /// What the conditions around the expression at hand say about some of its parts.
  ExprMap<Interval> narrowed_;
  int nested_conditions_ = 0, nested_extremes_ = 0;
};

} // namespace

Interval bounds_of(Context &context, const Expr &e, const ExprMap<Interval> &ranges, Floats floats) {
  return Bounder(context, ranges, floats).bound(simplify_keeping_clamps(context, without_likely(e)));
}

} // namespace sylvite::ir
