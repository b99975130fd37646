// Comparisons and logic. An inequality of indices has its positive terms on the left and the others on the right.
#include "arith/prove.h"
#include "arith/range.h"
#include "arith/simplify.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

/// Longer chains of Ands or Ors are not compared operand by operand.
constexpr size_t most_operands = 16;

/// Compares `form` with 0, by LessEqual, Equal or NotEqual. Undefined if a number does not fit.
Expr write_comparison(Op op, const Linear &form) {
  Linear left{form.type, 0, {}, form.overflowed};
  Linear right = left;
  for (const auto &[atom, coefficient] : form.terms) {
    (coefficient > 0 ? left : right).terms.push_back({atom, std::abs(coefficient)});
  }
  if (right.terms.empty()) {
    right.constant = -form.constant;
  } else if (op == Op::LessEqual && form.constant > 0 && !left.terms.empty()) {
    op = Op::Less;
    left.constant = form.constant - 1;
  } else {
    left.constant = form.constant;
  }
  return left.fits() && right.fits() ? binary(op, left.to_expr(), right.to_expr()) : Expr();
}

bool is_index_inequality(const Expr &e) {
  return (e.op() == Op::Less || e.op() == Op::LessEqual) && is_index_type(e[0].type());
}

bool is_rearranged(Context &context, const Expr &e) {
  return is_index_type(e[0].type()) &&
         (!is_data(e) || (may_rearrange(context, short_form(e[0])) && may_rearrange(context, short_form(e[1]))));
}

/// x / k + c <= 0 is a bound on x.
void remove_division(Linear &form) {
  if (form.terms.size() != 1 || form.terms[0].atom.op() != Op::Div || is_data(form.terms[0].atom)) {
    return;
  }
  const auto &[atom, sign] = form.terms[0];
  if (int64_t divisor = as_int(atom[1]).value_or(0); divisor > 0) {
    Linear offset{form.type, form.constant, {}};
    Linear bound = combine(short_form(atom[0]), sign, offset, divisor) + (sign > 0 ? 1 - divisor : 0);
    if (bound.fits()) {
      form = std::move(bound);
      reduce_inequality(form);
      remove_division(form);
    }
  }
}

Expr simplify_inequality(Context &context, const Expr &e) {
  Linear form = difference_of(e);
  if (proves_at_most_zero(context, form)) {
    return boolean(true);
  }
  if (proves_at_most_zero(context, form * -1 + 1)) {
    return boolean(false);
  }
  if (!is_rearranged(context, e) || form.overflowed) {
    return e;
  }
  recombine_divisions(context, form);
  reduce_inequality(form);
  remove_division(form);
  // Where n is a multiple of 4, the guards 4x + i < n of four neighbours are all the same.
  form = form + -alignment_slack(context, form).above;
  Expr result = form.terms.empty() ? boolean(form.constant <= 0) : write_comparison(Op::LessEqual, form);
  return result.defined() ? result : e;
}

Expr simplify_equality(Context &context, const Expr &e) {
  Linear form = difference_of(e);
  if (form.overflowed) {
    return e;
  }
  bool is_equal = e.op() == Op::Equal;
  int64_t factor = form.common_factor();
  Alignment alignment = alignment_of(context, form);
  if (alignment.remainder != 0 || (factor != 0 && form.constant % factor != 0) ||
      proves_at_most_zero(context, form + 1) || proves_at_most_zero(context, form * -1 + 1)) {
    return boolean(!is_equal);
  }
  if (alignment.modulus == 0 || (proves_at_most_zero(context, form) && proves_at_most_zero(context, form * -1))) {
    return boolean(is_equal);
  }
  if (e[0].type().is_bool() && as_int(e[1])) {
    return is_true(e[1]) == is_equal ? e[0] : simplify(context, !e[0]);
  }
  if (!is_rearranged(context, e) || factor == 0) {
    return as_int(e[0]) ? simplify(context, with_operands(e, {e[1], e[0]})) : e;
  }
  reduce_inequality(form);
  Expr result = write_comparison(e.op(), form.terms.back().coefficient < 0 ? form * -1 : form);
  return result.defined() ? result : e;
}

/// Appends the operands of a chain of one op. Returns false if there are too many.
bool append_operands(const Expr &e, Op op, std::vector<Expr> &operands, size_t depth_left = most_operands) {
  if (e.op() == op) {
    return depth_left > 0 && append_operands(e[0], op, operands, depth_left - 1) &&
           append_operands(e[1], op, operands, depth_left - 1);
  }
  operands.push_back(e);
  return operands.size() <= most_operands;
}

enum class Relation : uint8_t { Unknown, FirstSuffices, SecondSuffices, Decides };

/// How two operands of an And or an Or bear on one another.
Relation relate(Op op, const Expr &a, const Expr &b) {
  if (a == b) {
    return Relation::FirstSuffices;
  }
  if ((a.op() == Op::Not && a[0] == b) || (b.op() == Op::Not && b[0] == a)) {
    return Relation::Decides;
  }
  bool is_equality_pair =
      (a.op() == Op::Equal && b.op() == Op::NotEqual) || (a.op() == Op::NotEqual && b.op() == Op::Equal);
  if (is_equality_pair && a->operands == b->operands) {
    return Relation::Decides;
  }
  if (!is_index_inequality(a) || !is_index_inequality(b) || mask_of(a) != mask_of(b)) {
    return Relation::Unknown;
  }
  Linear first = difference_of(a);
  Linear second = difference_of(b);
  if (Linear gap = first - second; gap.terms.empty() && !gap.overflowed) {
    return (gap.constant >= 0) == (op == Op::And) ? Relation::FirstSuffices : Relation::SecondSuffices;
  }
  Linear sum = first + second;
  bool decides = sum.terms.empty() && !sum.overflowed && (op == Op::And ? sum.constant > 0 : sum.constant <= 1);
  return decides ? Relation::Decides : Relation::Unknown;
}

Expr simplify_chain(const Expr &e) {
  Expr decided = constant(e.type(), e.op() == Op::And ? 0 : 1);
  if (e[0] == decided || e[1] == decided) {
    return decided;
  }
  if (as_int(e[0]) || as_int(e[1])) {
    return e[as_int(e[0]) ? 1 : 0];
  }
  std::vector<Expr> kept;
  std::vector<Expr> added;
  if (!append_operands(e[0], e.op(), kept) || !append_operands(e[1], e.op(), added)) {
    return e[0] == e[1] ? e[0] : e;
  }
  for (const Expr &operand : added) {
    bool is_needed = true;
    for (size_t i = kept.size(); i-- > 0;) {
      Relation relation = relate(e.op(), kept[i], operand);
      if (relation == Relation::Decides) {
        return decided;
      }
      if (relation == Relation::SecondSuffices) {
        kept.erase(kept.begin() + static_cast<ptrdiff_t>(i));
      }
      is_needed = is_needed && relation != Relation::FirstSuffices;
    }
    if (is_needed) {
      kept.push_back(operand);
    }
  }
  Expr chain = kept[0];
  for (size_t i = 1; i < kept.size(); i++) {
    chain = binary(e.op(), chain, kept[i]);
  }
  return chain;
}

Expr negated_comparison(const Expr &e) {
  switch (e.op()) {
  case Op::Equal:
    return not_equal(e[0], e[1]);
  case Op::NotEqual:
    return equal(e[0], e[1]);
  case Op::Less:
    return e[1] <= e[0];
  default:
    return e[1] < e[0];
  }
}

} // namespace

Expr opposite_comparison(const Expr &e) {
  Expr opposite =
      is_index_inequality(e) && !is_data(e) ? write_comparison(Op::LessEqual, difference_of(e) * -1 + 1) : Expr();
  return opposite.defined() ? opposite : negated_comparison(e);
}

Expr simplify_comparison(Context &context, const Expr &e) {
  if (!e[0].type().is_int_or_uint()) {
    return e;
  }
  if (e.type().is_scalar()) {
    return e.op() == Op::Equal || e.op() == Op::NotEqual ? simplify_equality(context, e)
                                                         : simplify_inequality(context, e);
  }
  Range gap = e[0] == e[1] ? Range{0, 0} : range_of(context, e[0]) + -range_of(context, e[1]);
  if (gap.max < 0 || gap.min > 0 || gap.is_point()) {
    bool holds_if_less = e.op() != Op::Equal;
    bool holds_if_same = e.op() == Op::Equal || e.op() == Op::LessEqual;
    bool holds = gap.max < 0 ? holds_if_less : gap.min > 0 ? e.op() == Op::NotEqual : holds_if_same;
    return constant(e.type(), holds ? 1 : 0);
  }
  return e;
}

Expr simplify_logic(Context &context, const Expr &e) {
  if (!e.type().is_bool()) {
    return e;
  }
  if (e.op() != Op::Not) {
    // A new order may bring two Broadcasts together.
    Expr chain = simplify_chain(e);
    return e.type().is_vector() && chain != e ? simplify(context, chain) : chain;
  }
  const Expr &operand = e[0];
  if (operand.op() == Op::Not) {
    return operand[0];
  }
  // With a NaN, neither a < b nor b <= a holds.
  bool has_opposite = is_comparison(operand) &&
                      (operand[0].type().is_int_or_uint() || operand.op() == Op::Equal || operand.op() == Op::NotEqual);
  return has_opposite ? simplify(context, negated_comparison(operand)) : e;
}

} // namespace sylvite::ir
