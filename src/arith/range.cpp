#include "arith/range.h"

#include <bit>

#include "arith/data.h"
#include "arith/prove.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

bool never_overflows(Type type) {
  return is_index_type(type.element_of());
}

Range anything(Type type) {
  return never_overflows(type) || !type.is_int_or_uint() ? Range() : Range::of(type);
}

/// The range of a result that wraps to `type`.
Range wrapped(Range exact, Type type) {
  return exact.fits(type) ? exact : anything(type);
}

Range arithmetic_result(Range exact, Type type) {
  return never_overflows(type) ? exact : wrapped(exact, type);
}

Range range_of_bitwise(Op op, Range a, Range b, Type type) {
  if (op == Op::BitAnd && (a.min >= 0 || b.min >= 0)) {
    return {0, std::min(a.min >= 0 ? a.max : unbounded, b.min >= 0 ? b.max : unbounded)};
  }
  Range both = unite(a, b);
  if (!both.is_bounded()) {
    return both.min >= 0 ? Range{0, unbounded} : anything(type);
  }
  auto magnitude = static_cast<uint64_t>(std::max<int64_t>({both.max, ~both.min, 0}));
  Wide limit = Wide{1} << std::bit_width(magnitude);
  return Range::between(both.min >= 0 ? 0 : -limit, limit - 1);
}

Range range_of_shift(Op op, Range value, Range count, Type type) {
  // A count outside the width of the type gives no particular result.
  if (count.max < 0 || count.min >= type.bits()) {
    return anything(type);
  }
  auto power = [&](int64_t exponent) { return Wide{1} << std::clamp<int64_t>(exponent, 0, type.bits()); };
  Range factor = Range::between(power(count.min), power(count.max));
  return op == Op::ShiftLeft ? wrapped(value * factor, type) : value / factor;
}

Range range_of_math(Context &context, const Expr &e) {
  if (static_cast<MathFunction>(e->payload) != MathFunction::Abs) {
    return {0, e[0].type().bits()};
  }
  Range value = intersect(range_of(context, e[0]), Range::of(e[0].type()));
  return {std::max<int64_t>({value.min, -value.max, 0}), std::max(value.max, -value.min)};
}

Range range_of_operation(Context &context, const Expr &e) {
  Type type = e.type();
  auto operand = [&](size_t index) { return range_of(context, e[index]); };
  switch (e.op()) {
  case Op::Cast:
    return is_exact_cast(context, e) ? intersect(operand(0), Range::of(e[0].type())) : anything(type);
  case Op::Reinterpret:
    return is_data_mark(e) && !is_wrap_mark(e) ? operand(0) : anything(type);
  case Op::Math:
    return range_of_math(context, e);
  case Op::Select:
  case Op::Branch:
    return unite(operand(1), operand(2));
  case Op::Likely:
  case Op::Print:
  case Op::Broadcast:
  case Op::Slice:
    return operand(0);
  case Op::Require:
    return operand(1);
  case Op::Ramp:
    return arithmetic_result(operand(0) + operand(1) * Range{0, type.lanes() / e[0].type().lanes() - 1}, type);
  case Op::Concat: {
    Range all = operand(0);
    for (const Expr &part : e->operands) {
      all = unite(all, range_of(context, part));
    }
    return all;
  }
  case Op::Builtin:
    return {1, unbounded};
  case Op::Load:
  case Op::Reference:
  case Op::Call:
    return anything(type);
  default:
    break;
  }
  if (e->operands.size() != 2 || is_comparison(e)) {
    return anything(type);
  }
  Range result = range_of_binary(e.op(), operand(0), operand(1), type);
  bool is_square = e.op() == Op::Mul && e[0] == e[1] && never_overflows(type);
  return is_square ? intersect(result, {0, unbounded}) : result;
}

Range compute_range(Context &context, const Expr &e) {
  const Facts *facts = context.facts_of(e);
  Range known = facts ? facts->range : Range();
  if (is_sum(e)) {
    Linear form = short_form(e);
    if (form.terms.size() != 1 || form.terms[0].atom != e) {
      return intersect(known, range_of(context, form));
    }
  }
  known = intersect(known, range_of_operation(context, e));
  bool has_symbolic_bounds =
      (facts && facts->last_inequality >= 0) || ((e.op() == Op::Div || e.op() == Op::Mod) && e[1].op() != Op::Constant);
  if (has_symbolic_bounds && !context.proving) {
    context.memo().ranges[e] = known;
    return tighten(context, single_term(e), known);
  }
  return known;
}

} // namespace

Range range_of_binary(Op op, Range a, Range b, Type type) {
  switch (op) {
  case Op::Add:
    return arithmetic_result(a + b, type);
  case Op::Sub:
    return arithmetic_result(a + -b, type);
  case Op::Mul:
    return arithmetic_result(a * b, type);
  case Op::Div:
    return type.is_uint() ? a / b : arithmetic_result(a / b, type);
  case Op::Mod:
    return a % b;
  case Op::Min:
  case Op::And:
    return {std::min(a.min, b.min), std::min(a.max, b.max)};
  case Op::Max:
  case Op::Or:
    return {std::max(a.min, b.min), std::max(a.max, b.max)};
  case Op::PromiseAtLeast:
    return {std::max(a.min, b.min), std::max(a.max, b.min)};
  case Op::PromiseAtMost:
    return {std::min(a.min, b.max), std::min(a.max, b.max)};
  case Op::BitAnd:
  case Op::BitOr:
  case Op::BitXor:
    return range_of_bitwise(op, a, b, type);
  case Op::ShiftLeft:
  case Op::ShiftRight:
    return range_of_shift(op, a, b, type);
  default:
    return anything(type);
  }
}

Range range_of(Context &context, const Expr &e) {
  if (!e.type().is_int_or_uint()) {
    return {};
  }
  if (e.op() == Op::Constant) {
    return Range::point(e.type().is_int() ? Wide{static_cast<int64_t>(e->payload)} : Wide{e->payload});
  }
  Memo &memo = context.memo();
  if (auto found = memo.ranges.find(e); found != memo.ranges.end()) {
    return found->second;
  }
  if (!context.proving) {
    Range range = compute_range(context, e);
    return memo.ranges[e] = range;
  }
  if (auto found = memo.rough_ranges.find(e); found != memo.rough_ranges.end()) {
    return found->second;
  }
  Range range = compute_range(context, e);
  return memo.rough_ranges[e] = range;
}

Range range_of_terms(Context &context, const Linear &form) {
  if (form.overflowed) {
    return {};
  }
  Range sum = Range::point(form.constant);
  for (const auto &[atom, coefficient] : form.terms) {
    sum = sum + range_of(context, atom) * Range::point(coefficient);
  }
  return sum;
}

Range range_of(Context &context, const Linear &form) {
  Range rough = range_of_terms(context, form);
  return form.terms.size() < 2 || context.proving ? rough : tighten(context, form, rough);
}

bool is_exact_cast(Context &context, const Expr &e) {
  return e.op() == Op::Cast && e.type().is_int_or_uint() && e[0].type().is_int_or_uint() &&
         range_of(context, e[0]).fits(e.type(), e[0].type());
}

} // namespace sylvite::ir
