#include <numeric>

#include "arith/range.h"
#include "ir/build.h"

namespace sylvite::ir {

namespace {

Alignment exactly(int64_t value) {
  return Alignment{0, value} + Alignment{0, 0};
}

/// What is left of an alignment when multiples of `modulus` may have been added.
Alignment modulo(Alignment alignment, int64_t modulus) {
  return alignment + Alignment{modulus, 0};
}

Alignment wrapped(Alignment exact, Type type) {
  return modulo(exact, int64_t{1} << std::min(type.bits(), 32));
}

Alignment divided(Alignment value, int64_t divisor) {
  if (divisor <= 0 || value.modulus % divisor != 0) {
    return {};
  }
  return {value.modulus / divisor, floor_div(value.remainder, divisor)};
}

Alignment alignment_of_operation(Context &context, const Expr &e) {
  auto operand = [&](size_t index) { return alignment_of(context, e[index]); };
  auto result = [&](Alignment exact) {
    return is_index_type(e.type().element_of()) ? exact : wrapped(exact, e.type());
  };
  std::optional<int64_t> number = e->operands.size() == 2 ? as_int(e[1]) : std::nullopt;
  bool is_count = number && *number >= 0 && *number < std::min(e.type().bits(), 62);
  switch (e.op()) {
  case Op::Add:
    return result(operand(0) + operand(1));
  case Op::Sub:
    return result(operand(0) + operand(1) * exactly(-1));
  case Op::Mul:
    return result(operand(0) * operand(1));
  case Op::Div:
    return number ? divided(operand(0), *number) : Alignment();
  case Op::Mod:
    // A divisor of 0 gives 0.
    if (Alignment rest = operand(0) + operand(1) * Alignment(); range_of(context, e[1]).min > 0) {
      return rest;
    } else {
      return unite(rest, exactly(0));
    }
  case Op::ShiftLeft:
    return is_count ? wrapped(operand(0) * exactly(int64_t{1} << *number), e.type()) : Alignment();
  case Op::ShiftRight:
    return is_count ? divided(operand(0), int64_t{1} << *number) : Alignment();
  case Op::BitAnd: {
    auto zero_bits = [](Alignment a) { return std::gcd(std::gcd(a.modulus, a.remainder), int64_t{1} << 32); };
    return {std::max(zero_bits(operand(0)), zero_bits(operand(1))), 0};
  }
  case Op::Min:
  case Op::Max:
    return unite(operand(0), operand(1));
  case Op::Select:
  case Op::Branch:
    return unite(operand(1), operand(2));
  case Op::Cast:
    if (is_exact_cast(context, e)) {
      return operand(0);
    }
    return e.type().is_bool() ? Alignment() : wrapped(operand(0), e.type());
  case Op::Likely:
  case Op::PromiseAtLeast:
  case Op::PromiseAtMost:
  case Op::Print:
  case Op::Broadcast:
  case Op::Slice:
    return operand(0);
  case Op::Require:
    return operand(1);
  case Op::Ramp:
    return result(operand(0) + operand(1) * Alignment());
  default:
    return {};
  }
}

} // namespace

Alignment alignment_of(Context &context, const Expr &e) {
  if (std::optional<int64_t> value = as_int(e)) {
    return exactly(*value);
  }
  if (!e.type().is_int_or_uint()) {
    return {};
  }
  const Facts *facts = context.facts_of(e);
  Alignment known = facts ? facts->alignment : Alignment();
  if (e->operands.empty()) {
    return known;
  }
  ExprMap<Alignment> &memo = context.memo().alignments;
  if (auto found = memo.find(e); found != memo.end()) {
    return found->second;
  }
  Alignment alignment = intersect(known, alignment_of_operation(context, e));
  return memo[e] = alignment;
}

Alignment alignment_of(Context &context, const Linear &form) {
  if (form.overflowed) {
    return {};
  }
  Alignment sum = exactly(form.constant);
  for (size_t i = 0; i < form.terms.size() && sum.modulus != 1; i++) {
    sum = sum + alignment_of(context, form.terms[i].atom) * exactly(form.terms[i].coefficient);
  }
  return sum;
}

} // namespace sylvite::ir
