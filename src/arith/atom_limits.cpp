// The symbolic bounds that each kind of atom gives a proof.
#include <numeric>

#include "arith/prove.h"
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// An upper bound on a quotient of a loop variable, or of a remainder, by run-time divisors, as a fused loop's index
/// has.
Expr greatest_quotient(Context &context, const Expr &e, int level = 0) {
  if (e.op() == Op::Variable) {
    const Facts *facts = context.facts_of(e);
    return facts ? facts->max : Expr();
  }
  // Each level is simplified again, and a real loop is fused only a few times.
  constexpr int most_levels = 6, deepest_quotient = 16;
  if ((e.op() != Op::Div && e.op() != Op::Mod) || level == most_levels || e->depth > deepest_quotient ||
      range_of(context, e[1]).min <= 0) {
    return {};
  }
  if (e.op() == Op::Mod) {
    return e[1] - 1;
  }
  Expr numerator = greatest_quotient(context, e[0], level + 1);
  return numerator.defined() ? simplify_division(context, numerator / e[1]) : Expr();
}

/// From divisor * quotient = numerator - remainder.
Linear limit_of_quotient(Context &context, const Expr &atom, int64_t divisor, int sign) {
  Linear numerator = short_form(atom[0]);
  Alignment alignment = alignment_of(context, numerator);
  int64_t step = std::gcd(alignment.modulus, divisor);
  int64_t remainder = floor_mod(alignment.remainder, step) + (sign > 0 ? 0 : divisor - step);
  return combine(single_term(atom), sign * divisor, std::move(numerator) + -remainder, -sign);
}

} // namespace

Limits limits_of(Context &context, const Expr &atom, int sign) {
  Limits limits;
  auto add = [&](const Expr &bound, int64_t offset = 0) {
    limits.forms.push_back(combine(single_term(atom), sign, short_form(bound) + offset, -sign));
  };
  switch (atom.op()) {
  case Op::Variable:
    if (const Facts *facts = context.facts_of(atom); facts && facts->definition.defined()) {
      add(facts->definition);
    }
    break;
  case Op::Likely:
    add(atom[0]);
    break;
  case Op::Cast:
    if (is_exact_cast(context, atom)) {
      add(atom[0]);
    }
    break;
  case Op::PromiseAtLeast:
  case Op::PromiseAtMost:
    add(atom[0]);
    if ((atom.op() == Op::PromiseAtMost) == (sign > 0)) {
      add(atom[1]);
    }
    break;
  case Op::Min:
  case Op::Max:
    add(atom[0]);
    add(atom[1]);
    limits.are_alternatives = (atom.op() == Op::Max) == (sign > 0);
    break;
  case Op::Select:
  case Op::Branch:
    add(atom[1]);
    add(atom[2]);
    limits.are_alternatives = true;
    break;
  case Op::Div:
    if (std::optional<int64_t> divisor = as_int(atom[1]); divisor > 0) {
      limits.forms.push_back(limit_of_quotient(context, atom, *divisor, sign));
    } else if (sign > 0 && is_index_type(atom.type())) {
      if (Expr greatest = greatest_quotient(context, atom); greatest.defined()) {
        add(greatest);
      }
    }
    break;
  case Op::Mod:
    if (sign > 0 && atom[1].op() != Op::Constant && range_of(context, atom[1]).min > 0) {
      add(atom[1], -1);
    }
    if (sign > 0 && range_of(context, atom[0]).min >= 0) {
      add(atom[0]);
    }
    break;
  default:
    break;
  }
  return limits;
}

} // namespace sylvite::ir
