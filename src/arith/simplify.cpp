#include "arith/simplify.h"

#include <bit>
#include <cmath>

#include "arith/evaluate.h"
#include "arith/learn.h"
#include "arith/prove.h"
#include "arith/range.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Simplifying under a condition shares no work with the rest, so it is kept to small parts near the top.
constexpr int most_nested_conditions = 2;
constexpr uint32_t deepest_conditional_part = 24;

/// Whether an operand may be dropped or moved.
bool is_plain(const Expr &e) {
  return !e->has_effects && !contains_op(e, Op::Undefined);
}

std::vector<Expr> simplify_operands(Context &context, const Expr &e) {
  std::vector<Expr> operands;
  operands.reserve(e->operands.size());
  for (const Expr &operand : e->operands) {
    operands.push_back(simplify(context, operand));
  }
  return operands;
}

/// Simplifies `parts` again, given that `condition` has the value `holds`.
void refine(Context &context, std::span<Expr> parts, const Expr &condition, bool holds, bool speculating) {
  uint64_t related = mask_of(condition);
  related |= (related & context.related_mask()) != 0 ? context.related_mask() : 0;
  auto may_gain = [&](const Expr &part) {
    // Under speculation a Load stays as it is.
    return (mask_of(part) & related) != 0 && part->depth <= deepest_conditional_part &&
           !(speculating && part.op() == Op::Load) && may_simplify_under(part, condition);
  };
  bool is_lanewise = condition.type().is_vector() && condition.op() != Op::Broadcast;
  if (context.nested_conditions >= most_nested_conditions || context.proving || is_lanewise ||
      condition->depth > deepest_conditional_part || std::none_of(parts.begin(), parts.end(), may_gain)) {
    return;
  }
  Override nesting(context.nested_conditions, context.nested_conditions + 1);
  Expr fact = without_likely(holds ? condition : simplify(context, !condition));
  InnerScope scope(context);
  Override speculation(context.speculating, context.speculating || speculating);
  learn_condition(context, fact, Lifetime::Expression);
  for (Expr &part : parts) {
    part = may_gain(part) ? simplify(context, part) : part;
  }
}

Expr simplify_load(Context &context, const Expr &e) {
  std::vector<Expr> operands = simplify_operands(context, e);
  const Expr &predicate = operands.back();
  if (!as_int(predicate)) {
    // The indices are evaluated even where the predicate is false.
    refine(context, std::span(operands).first(operands.size() - 1), predicate, true, true);
  } else if (is_false(predicate) && !e->has_effects) {
    return constant(e.type(), 0);
  }
  return with_operands(e, std::move(operands));
}

Expr simplify_choice(Context &context, const Expr &e) {
  Expr condition = simplify(context, e[0]);
  if (std::optional<int64_t> known = as_int(condition)) {
    if (e.op() == Op::Branch || !e[*known != 0 ? 2 : 1]->has_effects) {
      return simplify(context, e[*known != 0 ? 1 : 2]);
    }
    return with_operands(e, simplify_operands(context, e));
  }
  std::array<Expr, 2> arms{simplify(context, e[1]), simplify(context, e[2])};
  // A marked choice is a boundary condition, whose clamps later passes need for their bounds.
  bool is_marked = contains_op(arms[0], Op::Likely) || contains_op(arms[1], Op::Likely);
  if (!condition->has_effects && arms[0] != arms[1] && !is_marked) {
    refine(context, std::span(arms).first(1), condition, true, e.op() == Op::Select);
    refine(context, std::span(arms).last(1), condition, false, e.op() == Op::Select);
  }
  if (!condition->has_effects && arms[0] == arms[1]) {
    return arms[0];
  }
  if (condition.op() == Op::Not && !e->has_effects) {
    condition = Expr(condition[0]);
    std::swap(arms[0], arms[1]);
  }
  if (e.type() == condition.type() && as_int(arms[0]) && as_int(arms[1]) && arms[0] != arms[1]) {
    return is_true(arms[0]) ? condition : simplify(context, !condition);
  }
  return with_operands(e, {condition, arms[0], arms[1]});
}

/// Gathers the whole sum at once, so that its partial sums are never built. Fails on a long sum or an overflow.
Expr simplify_short_sum(Context &context, const Expr &e) {
  Linear raw{e.type(), 0, {}};
  raw.terms.reserve(8);
  if (!append_terms(raw, e, 1) || raw.overflowed) {
    return {};
  }
  Linear sum{e.type(), raw.constant, {}};
  sum.terms.reserve(raw.terms.size());
  for (const auto &[atom, coefficient] : raw.terms) {
    if (!append_terms(sum, simplify(context, atom), coefficient)) {
      return {};
    }
  }
  sum.sort_terms();
  return sum.fits() ? finish_sum(context, std::move(sum), e) : Expr();
}

Expr simplify_sum(Context &context, const Expr &e) {
  if (Expr sum = simplify_short_sum(context, e); sum.defined()) {
    return sum;
  }
  Expr rebuilt = with_operands(e, simplify_operands(context, e));
  Expr sum = rebuilt == e ? Expr() : simplify_short_sum(context, rebuilt);
  return sum.defined() ? sum : rebuilt;
}

Expr simplify_cast(Context &context, const Expr &e) {
  const Expr &value = e[0];
  if (is_data_mark(e)) {
    return is_data_mark(value) && (is_wrap_mark(value) || !is_wrap_mark(e)) ? value : e;
  }
  if (value.type() == e.type()) {
    return value;
  }
  if (value.op() != e.op() || is_wrap_mark(value)) {
    return e;
  }
  Type source = value[0].type();
  bool are_integers = e.type().is_int_or_uint() && value.type().is_int_or_uint() && source.is_int_or_uint();
  bool keeps_low_bits = are_integers && !e.type().is_bool() && e.type().bits() <= value.type().bits();
  bool is_round_trip =
      source == e.type() && source.is_float() && value.type().is_float() && value.type().bits() > source.bits();
  if (e.op() == Op::Reinterpret || keeps_low_bits || is_round_trip || is_exact_cast(context, value)) {
    return simplify(context, make_node(e.op(), e.type(), {value[0]}, 0, nullptr, e->strict));
  }
  return e;
}

Expr simplify_float_arithmetic(const Expr &e) {
  std::optional<double> number = as_float(e[1]);
  if (e.op() == Op::Mul && as_float(e[0]) == 1.0) {
    return e[1];
  }
  bool is_neutral = e.op() == Op::Mul || e.op() == Op::Div ? number == 1.0 : e.op() == Op::Sub && number == 0.0;
  if (is_neutral && !std::signbit(*number)) {
    return e[0];
  }
  int exponent = 0;
  if (e.op() == Op::Div && number && std::fabs(std::frexp(*number, &exponent)) == 0.5) {
    Expr inverse = float_constant(e.type(), 1 / *number);
    if (std::isfinite(1 / *number) && as_float(inverse) == 1 / *number) {
      return make_node(Op::Mul, e.type(), {e[0], inverse}, 0, nullptr, e->strict);
    }
  }
  return e;
}

/// The identities that hold for integers of any width.
Expr simplify_integer_arithmetic(Context &context, const Expr &e) {
  const Expr &a = e[0];
  const Expr &b = e[1];
  bool commutes = e.op() == Op::Add || e.op() == Op::Mul || (e.op() >= Op::BitAnd && e.op() <= Op::BitXor);
  if (commutes && as_int(a) && !as_int(b)) {
    return simplify(context, with_operands(e, {b, a}));
  }
  bool absorbs_zero = e.op() == Op::Mul || e.op() == Op::Div || e.op() == Op::Mod || e.op() == Op::BitAnd;
  if (is_constant(b, 0)) {
    return absorbs_zero ? b : a;
  }
  if (is_constant(b, 1) && (e.op() == Op::Mul || e.op() == Op::Div)) {
    return a;
  }
  if (a == b && (e.op() == Op::Sub || e.op() == Op::BitXor || e.op() == Op::Mod)) {
    return constant(e.type(), 0);
  }
  if (a == b && (e.op() == Op::BitAnd || e.op() == Op::BitOr)) {
    return a;
  }
  int64_t number = as_int(b).value_or(0);
  if (number <= 0 || number >= unbounded) {
    return e;
  }
  bool is_mask = e.op() == Op::BitAnd && std::has_single_bit(static_cast<uint64_t>(number) + 1);
  if ((is_mask || e.op() == Op::Mod) && range_of(context, a).is_within(0, is_mask ? number : number - 1)) {
    return a;
  }
  if (is_index_type(e.type()) && !is_data(a)) {
    if (is_mask && number < INT32_MAX) {
      return simplify(context, a % constant(e.type(), number + 1));
    }
    if (e.op() == Op::ShiftRight && number < 31) {
      return simplify(context, a / constant(e.type(), int64_t{1} << number));
    }
  }
  return e;
}

Expr simplify_promise(Context &context, const Expr &e) {
  bool at_most = e.op() == Op::PromiseAtMost;
  return e.type().is_int_or_uint() && proves_at_most(context, e[at_most ? 0 : 1], e[at_most ? 1 : 0]) ? e[0] : e;
}

Expr apply_rules(Context &context, const Expr &e) {
  switch (e.op()) {
  case Op::Cast:
  case Op::Reinterpret:
    return simplify_cast(context, e);
  case Op::Min:
  case Op::Max:
    return simplify_extreme(context, e);
  case Op::Equal:
  case Op::NotEqual:
  case Op::Less:
  case Op::LessEqual:
    return simplify_comparison(context, e);
  case Op::And:
  case Op::Or:
  case Op::Not:
    return simplify_logic(context, e);
  case Op::Likely:
    return e[0].op() == Op::Likely || as_int(e[0]) ? e[0] : e;
  case Op::PromiseAtLeast:
  case Op::PromiseAtMost:
    return simplify_promise(context, e);
  default:
    break;
  }
  if (e.op() < Op::Add || e.op() > Op::ShiftRight) {
    return e;
  }
  if (e.type().is_float()) {
    return simplify_float_arithmetic(e);
  }
  if (is_index_type(e.type()) && e.op() == Op::Mul) {
    return is_sum(e) ? simplify_sum(context, e) : simplify_product(context, e);
  }
  if (is_index_type(e.type()) && (e.op() == Op::Div || e.op() == Op::Mod)) {
    return simplify_division(context, e);
  }
  return simplify_integer_arithmetic(context, e);
}

Expr simplify_node(Context &context, const Expr &e) {
  if (context.speculating && (e.op() == Op::Load || e.op() == Op::Reference || e.op() == Op::Call ||
                              e.op() == Op::Print || e.op() == Op::Require)) {
    return e;
  }
  if (e.op() == Op::Load) {
    return simplify_load(context, e);
  }
  if (e.op() == Op::Select || e.op() == Op::Branch) {
    return simplify_choice(context, e);
  }
  if (is_sum(e) && is_plain(e)) {
    return simplify_sum(context, e);
  }
  Expr node = with_operands(e, simplify_operands(context, e));
  if (node.op() == Op::Require && is_true(node[0]) &&
      std::all_of(node->operands.begin() + 2, node->operands.end(), is_plain)) {
    return node[1];
  }
  if (!is_plain(node)) {
    return node;
  }
  if (is_sum(node)) {
    return simplify_sum(context, node);
  }
  if (Expr value = fold(node); value.defined()) {
    return value;
  }
  Expr result = node.type().is_vector() || node.op() == Op::Slice ? simplify_vector(context, node) : Expr();
  if (!result.defined()) {
    result = apply_rules(context, node);
  }
  if (result.type().is_int_or_uint() && !result.type().is_bool() && !result->operands.empty() && !is_sum(result)) {
    if (Range range = range_of(context, result); range.is_point() && range.fits(e.type())) {
      return constant(e.type(), range.min);
    }
  }
  return result;
}

/// (n / 4) * 4 is n where n is a multiple of 4.
void restore_aligned(Context &context, Linear &form) {
  for (size_t i = 0; i < form.terms.size(); i++) {
    const auto &[atom, coefficient] = form.terms[i];
    int64_t divisor = atom.op() == Op::Div ? as_int(atom[1]).value_or(0) : 0;
    if (divisor > 0 && coefficient % divisor == 0) {
      if (Alignment alignment = alignment_of(context, atom[0]); alignment.modulus % divisor == 0) {
        Linear rounded = short_form(atom[0]) + -floor_mod(alignment.remainder, divisor);
        form = combine(form, 1, combine(rounded, 1, single_term(atom), -divisor), coefficient / divisor);
        restore_aligned(context, form);
        return;
      }
    }
  }
}

Expr replaced(const Context &context, const Expr &e) {
  const Facts *facts = context.facts_of(e);
  return facts && facts->replacement.defined() ? facts->replacement : e;
}

} // namespace

Expr simplify_keeping_clamps(Context &context, const Expr &e) {
  if (!contains_op(e, Op::Select) && !contains_op(e, Op::Branch)) {
    return simplify(context, e);
  }
  // A scope of its own keeps these results apart from the usual ones.
  InnerScope scope(context);
  Override nesting(context.nested_conditions, most_nested_conditions);
  return simplify(context, e);
}

bool may_rearrange(Context &context, const Linear &form) {
  auto has_data = [](const Linear::Term &term) { return is_data(term.atom); };
  // Data wraps, so its terms may move only if no sum or difference of two such forms could overflow an int32.
  constexpr int64_t small = int64_t{1} << 29;
  return std::none_of(form.terms.begin(), form.terms.end(), has_data) ||
         range_of_terms(context, form).is_within(-small, small);
}

Expr finish_sum(Context &context, Linear form, const Expr &fallback) {
  if (form.fits()) {
    restore_aligned(context, form);
  }
  for (int round = 0; round < 8 && recombine_divisions(context, form); round++) {
  }
  if (!form.fits()) {
    return fallback;
  }
  // The ends of a tile are often clamps that differ by a constant.
  auto is_clamp = [](const Linear::Term &term) { return is_extreme(term.atom) && !is_data(term.atom); };
  if (std::count_if(form.terms.begin(), form.terms.end(), is_clamp) > 1) {
    if (Range range = range_of(context, form); range.is_point() && range.fits(form.type)) {
      return constant(form.type, range.min);
    }
  }
  return form.is_written_as(fallback) ? fallback : form.to_expr();
}

Expr simplify(Context &context, const Expr &e) {
  if (e->operands.empty()) {
    if (e.op() == Op::Constant) {
      return e;
    }
    Expr replacement = replaced(context, e);
    return replacement == e || replacement.op() == Op::Constant ? replacement : simplify(context, replacement);
  }
  Memo &memo = context.memo();
  ExprMap<Expr> &done = context.speculating ? memo.speculated : memo.simplified;
  if (auto found = done.find(e); found != done.end()) {
    return found->second;
  }
  Expr result = simplify_node(context, e);
  result = replaced(context, result);
  if (result != e && !result->operands.empty()) {
    done.emplace(result, result);
  }
  done.insert_or_assign(e, result);
  return result;
}

} // namespace sylvite::ir
