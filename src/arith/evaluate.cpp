#include "arith/evaluate.h"

#include <bit>
#include <cmath>

#include "arith/integer.h"
#include "ir/build.h"
#include "tables/float_formats.h"

namespace sylvite::ir {

namespace {

Wide integer_of(const Expr &e) {
  return e.type().is_int() ? Wide{static_cast<int64_t>(e->payload)} : Wide{e->payload};
}

double float_of(const Expr &e) {
  return std::bit_cast<double>(e->payload);
}

Expr wrapped(Type type, Wide value) {
  return constant(type, static_cast<int64_t>(value));
}

uint64_t low_bits(const Expr &e) {
  return e->payload & ~uint64_t{0} >> (64 - e.type().bits());
}

template <class Number>
Expr fold_comparison(Op op, Number a, Number b) {
  switch (op) {
  case Op::Equal:
    return boolean(a == b);
  case Op::NotEqual:
    return boolean(a != b);
  case Op::Less:
    return boolean(a < b);
  case Op::LessEqual:
    return boolean(a <= b);
  default:
    return {};
  }
}

Expr fold_integers(Op op, Type type, Wide a, Wide b) {
  switch (op) {
  case Op::Add:
    return wrapped(type, a + b);
  case Op::Sub:
    return wrapped(type, a - b);
  case Op::Mul:
    return wrapped(type, static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  case Op::Div:
  case Op::Mod: {
    if (b == 0) {
      return wrapped(type, 0);
    }
    Wide remainder = a % b + (a % b >= 0 ? 0 : b < 0 ? -b : b);
    return wrapped(type, op == Op::Mod ? remainder : (a - remainder) / b);
  }
  case Op::Min:
    return wrapped(type, std::min(a, b));
  case Op::Max:
    return wrapped(type, std::max(a, b));
  case Op::And:
  case Op::BitAnd:
    return wrapped(type, a & b);
  case Op::Or:
  case Op::BitOr:
    return wrapped(type, a | b);
  case Op::BitXor:
    return wrapped(type, a ^ b);
  case Op::ShiftLeft:
  case Op::ShiftRight:
    if (b < 0 || b >= type.bits()) {
      return {};
    }
    return wrapped(type, op == Op::ShiftLeft ? Wide{static_cast<uint64_t>(a) << b} : a >> b);
  default:
    return fold_comparison(op, a, b);
  }
}

/// A double has more than twice the digits of the smaller types, so rounding twice gives the right result.
Expr fold_floats(Op op, Type type, double a, double b) {
  switch (op) {
  case Op::Add:
    return float_constant(type, a + b);
  case Op::Sub:
    return float_constant(type, a - b);
  case Op::Mul:
    return float_constant(type, a * b);
  case Op::Div:
    return float_constant(type, a / b);
  case Op::Mod: {
    double remainder = std::fmod(a, b);
    return float_constant(type, remainder == 0               ? std::copysign(0.0, b)
                                : (remainder < 0) != (b < 0) ? remainder + b
                                                             : remainder);
  }
  case Op::Min:
  case Op::Max:
    if (std::isunordered(a, b)) {
      return float_constant(type, a + b);
    }
    // Machines differ on zeros of opposite signs.
    if (a == b && std::signbit(a) != std::signbit(b)) {
      return {};
    }
    return float_constant(type, op == Op::Min ? std::min(a, b) : std::max(a, b));
  default:
    return fold_comparison(op, a, b);
  }
}

Expr fold_cast(Type type, const Expr &from) {
  if (from.type().is_float()) {
    double value = float_of(from);
    if (type.is_float() || type.is_bool()) {
      return type.is_float() ? float_constant(type, value) : boolean(value != 0);
    }
    double whole = std::trunc(value);
    double limit = std::ldexp(1.0, type.bits() - (type.is_int() ? 1 : 0));
    if (std::isnan(value)) {
      return constant(type, 0);
    }
    return whole >= limit                         ? type_max(type)
           : whole < (type.is_int() ? -limit : 0) ? type_min(type)
                                                  : wrapped(type, static_cast<Wide>(whole));
  }
  Wide value = integer_of(from);
  if (!type.is_float()) {
    return type.is_bool() ? boolean(value != 0) : wrapped(type, value);
  }
  auto nearest = static_cast<double>(value);
  if (type.bits() == 32) {
    return float_constant(type, static_cast<float>(value));
  }
  return type.bits() == 64 || static_cast<Wide>(nearest) == value ? float_constant(type, nearest) : Expr();
}

uint64_t bits_of(const Expr &e) {
  return e.type().is_float() ? float_format(e.type())->to_bits(float_of(e)) : low_bits(e);
}

/// A constant does not keep all the bits of a NaN, or the infinity of a type that saturates, so those are left to run
/// time.
Expr fold_reinterpret(Type type, const Expr &from) {
  if (from.type().is_float() && std::isnan(float_of(from))) {
    return {};
  }
  if (!type.is_float()) {
    return wrapped(type, bits_of(from));
  }
  const double value = float_format(type)->from_bits(bits_of(from));
  return float_format(type)->rounded(value) == value ? float_constant(type, value) : Expr();
}

Expr fold_integer_math(MathFunction function, Type type, const Expr &operand) {
  uint64_t bits = low_bits(operand);
  switch (function) {
  case MathFunction::Abs:
    return wrapped(type, std::max(integer_of(operand), -integer_of(operand)));
  case MathFunction::Popcount:
    return wrapped(type, std::popcount(bits));
  case MathFunction::CountLeadingZeros:
    return wrapped(type, std::countl_zero(bits) - (64 - operand.type().bits()));
  case MathFunction::CountTrailingZeros:
    return wrapped(type, std::min(std::countr_zero(bits), operand.type().bits()));
  default:
    return {};
  }
}

/// Only functions with one right answer fold: the others depend on the machine's math library.
Expr fold_float_math(MathFunction function, const Expr &e) {
  double x = float_of(e[0]);
  switch (function) {
  case MathFunction::Sqrt:
    return float_constant(e.type(), std::sqrt(x));
  case MathFunction::Floor:
    return float_constant(e.type(), std::floor(x));
  case MathFunction::Ceil:
    return float_constant(e.type(), std::ceil(x));
  case MathFunction::Round:
    return float_constant(e.type(), std::nearbyint(x));
  case MathFunction::Trunc:
    return float_constant(e.type(), std::trunc(x));
  case MathFunction::Negate:
    return float_constant(e.type(), -x);
  case MathFunction::Abs:
    return float_constant(e.type(), std::fabs(x));
  case MathFunction::Fma:
    if (e.type().bits() == 32) {
      auto operand = [&](size_t index) { return static_cast<float>(float_of(e[index])); };
      return float_constant(e.type(), std::fma(operand(0), operand(1), operand(2)));
    }
    return e.type().bits() == 64 ? float_constant(e.type(), std::fma(x, float_of(e[1]), float_of(e[2]))) : Expr();
  default:
    return {};
  }
}

} // namespace

Expr fold(const Expr &e) {
  if (e.op() == Op::Constant) {
    return e;
  }
  auto is_number = [](const Expr &operand) { return operand.op() == Op::Constant && !operand.type().is_handle(); };
  if (e.type().is_vector() || e.type().is_handle() || !std::all_of(e->operands.begin(), e->operands.end(), is_number)) {
    return {};
  }
  switch (e.op()) {
  case Op::Cast:
    return fold_cast(e.type(), e[0]);
  case Op::Reinterpret:
    return fold_reinterpret(e.type(), e[0]);
  case Op::Math: {
    auto function = static_cast<MathFunction>(e->payload);
    return e[0].type().is_float() ? fold_float_math(function, e) : fold_integer_math(function, e.type(), e[0]);
  }
  case Op::Not:
    return wrapped(e.type(), ~e[0]->payload);
  case Op::Select:
  case Op::Branch:
    return is_true(e[0]) ? e[1] : e[2];
  case Op::Likely:
  case Op::PromiseAtLeast:
  case Op::PromiseAtMost:
    return e[0];
  default:
    break;
  }
  if (e.op() < Op::Add || e.op() > Op::ShiftRight) {
    return {};
  }
  return e[0].type().is_float() ? fold_floats(e.op(), e.type(), float_of(e[0]), float_of(e[1]))
                                : fold_integers(e.op(), e.type(), integer_of(e[0]), integer_of(e[1]));
}

} // namespace sylvite::ir
