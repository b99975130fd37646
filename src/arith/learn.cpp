#include "arith/learn.h"

#include "arith/prove.h"
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// How many times in a row one fact may lead to others.
constexpr int derivation_depth = 4;

void learn_at_most_zero(Context &context, Linear form, int depth_left);

bool is_stable(const Expr &e) {
  return !e->reads_memory && !e->has_effects && !contains_op(e, Op::Undefined);
}

/// A positive product of factors that are not negative has positive factors.
void learn_positive_factors(Context &context, const Expr &product, int depth_left) {
  if (range_of(context, product[0]).min >= 0 || range_of(context, product[1]).min >= 0) {
    for (const Expr &factor : product->operands) {
      learn_at_most_zero(context, short_form(factor) * -1 + 1, depth_left);
    }
  }
}

/// The same for a positive sum that came from multiplying out f * (g + c).
void learn_distributed_factors(Context &context, const Linear &sum) {
  for (const auto &[atom, coefficient] : sum.terms) {
    for (size_t side = 0; side < 2 && atom.op() == Op::Mul && is_index_type(atom.type()); side++) {
      Linear first = short_form(atom[side]);
      Linear rest = combine(sum, 1, single_term(atom), -coefficient);
      if (first.terms.empty() || rest.terms.empty()) {
        continue;
      }
      int64_t offset = rest.coefficient_of(first.terms[0].atom) / first.terms[0].coefficient;
      Linear second = short_form(atom[1 - side]) * coefficient + offset;
      Linear left_over = combine(rest, 1, first, -offset);
      bool is_product = left_over.terms.empty() && left_over.constant == 0 && !left_over.overflowed;
      if (is_product && (proves_at_most_zero(context, first * -1) || proves_at_most_zero(context, second * -1))) {
        learn_at_most_zero(context, first * -1 + 1, derivation_depth);
        learn_at_most_zero(context, second * -1 + 1, derivation_depth);
        return;
      }
    }
  }
}

/// Bounds each atom of `form <= 0` by the constant ranges of the others.
void narrow_ranges(Context &context, const Linear &form) {
  std::vector<Range> shares;
  shares.reserve(form.terms.size());
  for (const auto &[atom, coefficient] : form.terms) {
    shares.push_back(range_of(context, atom) * Range::point(coefficient));
  }
  for (size_t i = 0; i < shares.size(); i++) {
    Range others = Range::point(form.constant);
    for (size_t j = 0; j < shares.size(); j++) {
      others = j == i ? others : others + shares[j];
    }
    if (others.has_min() && -others.min < shares[i].max) {
      const auto &[atom, coefficient] = form.terms[i];
      Range bound{-unbounded, floor_div(-others.min, std::abs(coefficient))};
      Facts &facts = context.edit_facts(atom);
      facts.range = intersect(facts.range, coefficient > 0 ? bound : -bound);
      facts.is_narrowed = true;
    }
  }
}

/// Restates `form <= 0` in what the atom of `term` is made of, since a later question may not mention the atom.
void learn_through(Context &context, const Linear &form, const Linear::Term &term, int depth_left) {
  const Expr &atom = term.atom;
  if (atom.op() == Op::Mul && is_index_type(atom.type()) && range_of(context, atom).min > 0) {
    learn_positive_factors(context, atom, depth_left);
  }
  Limits limits = limits_of(context, atom, term.coefficient > 0 ? -1 : 1);
  if (limits.are_alternatives) {
    return;
  }
  for (const Linear &limit : limits.forms) {
    int64_t in_limit = limit.coefficient_of(atom);
    if (in_limit != 0 && (in_limit > 0) != (term.coefficient > 0)) {
      learn_at_most_zero(context, combine(form, std::abs(in_limit), limit, std::abs(term.coefficient)), depth_left);
    }
  }
}

void learn_at_most_zero(Context &context, Linear form, int depth_left) {
  if (form.overflowed || form.terms.empty() || depth_left == 0) {
    return;
  }
  // Rough ranges will do, and are much quicker to find again after each new fact.
  Override proving(context.proving, true);
  reduce_inequality(form);
  form = form + alignment_slack(context, form).below;
  if (range_of_terms(context, form).max <= 0) {
    return;
  }
  Linear::Term innermost = innermost_term(context, form);
  narrow_ranges(context, form);
  if (form.terms.size() > 1) {
    context.add_inequality(innermost.atom, form);
  }
  learn_through(context, form, innermost, depth_left - 1);
}

void learn_alignment(Context &context, const Expr &e, Alignment alignment) {
  Linear form = short_form(e);
  alignment = alignment + Alignment{0, -std::exchange(form.constant, 0)};
  Alignment &known = context.edit_facts(form.to_expr()).alignment;
  known = intersect(known, alignment);
}

void learn_zero(Context &context, const Linear &form) {
  learn_at_most_zero(context, form, derivation_depth);
  learn_at_most_zero(context, form * -1, derivation_depth);
  if (form.overflowed || form.terms.size() != 1 || std::abs(form.terms[0].coefficient) != 1) {
    return;
  }
  const Expr &atom = form.terms[0].atom;
  int64_t value = -form.constant * form.terms[0].coefficient;
  if (!Range::point(value).fits(atom.type())) {
    return;
  }
  if (atom.op() == Op::Mod && as_int(atom[1]) > 0 && atom[0].op() != Op::Constant) {
    learn_alignment(context, atom[0], {*as_int(atom[1]), value});
  }
  Facts &facts = context.edit_facts(atom);
  facts.replacement = constant(atom.type(), value);
  facts.alignment = {0, value};
}

void learn_nonzero(Context &context, const Linear &form) {
  if (proves_at_most_zero(context, form)) {
    learn_at_most_zero(context, form + 1, derivation_depth);
  } else if (proves_at_most_zero(context, form * -1)) {
    learn_at_most_zero(context, form * -1 + 1, derivation_depth);
  }
}

void learn_comparison(Context &context, const Expr &comparison) {
  Linear difference = difference_of(comparison);
  switch (comparison.op()) {
  case Op::Equal:
    learn_zero(context, difference);
    break;
  case Op::NotEqual:
    learn_nonzero(context, difference);
    break;
  default:
    learn_at_most_zero(context, difference, derivation_depth);
  }
}

void learn_simplified(Context &context, const Expr &condition, Lifetime lifetime, int depth_left) {
  if (condition.op() == Op::Constant || depth_left == 0) {
    return;
  }
  bool is_negated = condition.op() == Op::Not;
  const Expr &subject = is_negated ? condition[0] : condition;
  auto learn_part = [&](const Expr &part) {
    Expr stated = simplify(context, is_negated ? !part : part);
    for (const Expr &conjunct : conjuncts(stated)) {
      learn_simplified(context, conjunct, lifetime, depth_left - 1);
    }
  };
  if (subject.op() == (is_negated ? Op::Or : Op::And)) {
    learn_part(subject[0]);
    learn_part(subject[1]);
    return;
  }
  if (subject->has_effects || (lifetime == Lifetime::Statement && !is_stable(subject))) {
    return;
  }
  if (const Facts *facts = context.facts_of(subject); facts && facts->definition.defined()) {
    learn_part(Expr(facts->definition));
  }
  if (!is_negated && is_comparison(subject) && subject[0].type().is_int_or_uint()) {
    learn_comparison(context, subject);
    // Proofs are not complete, so the very words are remembered too.
    context.edit_facts(opposite_comparison(subject)).replacement = boolean(false);
  }
  context.edit_facts(subject).replacement = boolean(!is_negated);
}

/// Whether `condition` only compares unknowns with one another.
bool is_symbolic_guard(const Expr &condition, int depth_left) {
  switch (condition.op()) {
  case Op::Likely:
  case Op::And:
    return depth_left > 0 && std::all_of(condition->operands.begin(), condition->operands.end(),
                                         [&](const Expr &part) { return is_symbolic_guard(part, depth_left - 1); });
  case Op::Less:
  case Op::LessEqual:
    return condition[0].op() != Op::Constant && condition[1].op() != Op::Constant;
  default:
    return false;
  }
}

} // namespace

bool may_simplify_under(const Expr &e, const Expr &condition) {
  auto has_any = [](const Expr &subject, std::initializer_list<Op> ops) {
    return std::any_of(ops.begin(), ops.end(), [&](Op op) { return contains_op(subject, op); });
  };
  if (has_any(e, {Op::Min, Op::Max, Op::Select, Op::Branch, Op::Less, Op::LessEqual, Op::Equal, Op::NotEqual,
                  Op::PromiseAtLeast, Op::PromiseAtMost})) {
    return true;
  }
  bool may_replace = has_any(condition, {Op::Equal, Op::NotEqual}) || !has_any(condition, {Op::Less, Op::LessEqual});
  return may_replace || (has_any(e, {Op::Div, Op::Mod}) && !is_symbolic_guard(condition, 8));
}

void learn_condition(Context &context, const Expr &condition, Lifetime lifetime) {
  if (condition.type().is_vector()) {
    if (condition.op() == Op::Broadcast) {
      learn_condition(context, condition[0], lifetime);
    }
    return;
  }
  for (const Expr &conjunct : conjuncts(without_likely(condition))) {
    learn_simplified(context, simplify(context, conjunct), lifetime, 2 * derivation_depth);
  }
}

void learn_interval(Context &context, const Expr &variable, const Interval &interval) {
  if (!variable.type().is_int_or_uint() || variable.type().is_vector()) {
    return;
  }
  Range range{interval.min.defined() ? range_of(context, interval.min).min : -unbounded,
              interval.max.defined() ? range_of(context, interval.max).max : unbounded};
  auto is_symbolic = [](const Expr &end) { return end.defined() && end.op() != Op::Constant && is_stable(end); };
  Facts &facts = context.edit_facts(variable);
  facts.level = context.next_level();
  facts.range = intersect(facts.range, range);
  if (range.is_point()) {
    facts.replacement = constant(variable.type(), range.min);
  }
  if (is_symbolic(interval.max)) {
    facts.max = without_likely(interval.max);
    learn_at_most_zero(context, single_term(variable) - short_form(facts.max), 1);
  }
  if (is_symbolic(interval.min)) {
    learn_at_most_zero(context, short_form(without_likely(interval.min)) - single_term(variable), 1);
  }
}

void learn_loop(Context &context, const Expr &variable, const Expr &extent) {
  Expr last = simplify(context, extent - 1);
  if (last.op() != Op::Constant) {
    learn_condition(context, extent >= 1, Lifetime::Statement);
    if (is_stable(last)) {
      learn_distributed_factors(context, short_form(last) + 1);
    }
  }
  learn_interval(context, variable, {constant(variable.type(), 0), last});
}

void learn_definition(Context &context, const Expr &variable, const Expr &value) {
  if (!variable.type().is_int_or_uint()) {
    return;
  }
  Range range = range_of(context, value);
  Alignment alignment = alignment_of(context, value);
  Facts &facts = context.edit_facts(variable);
  facts.level = context.next_level();
  facts.range = range;
  facts.alignment = alignment;
  if (is_stable(value) && value.type().is_scalar()) {
    facts.definition = without_likely(value);
    context.relate(mask_of(variable) | mask_of(value));
  }
}

} // namespace sylvite::ir
