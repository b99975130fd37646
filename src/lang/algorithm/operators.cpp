// The operators on Exprs, and casts.
#include "sylvite/operators.h"

#include <algorithm>

#include "lang/algorithm/coercion.h"
#include "lang/program/parameter.h"

namespace sylvite {

using ir::bool_operand;
using ir::integer_operand;
using ir::Op;
using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

Expr literal(const Expr &other, int value, const char *user) {
  return wrap(ir::literal_beside(other, value, user));
}

Expr arithmetic(Op op, const Expr &a, const Expr &b, const char *user) {
  const auto [left, right] = ir::match_types(a, b, user);
  const Type type = op == Op::Add || op == Op::Sub ? ir::counting_type(left.type()) : left.type();
  return wrap(binary(op, convert(type, left), convert(type, right)));
}

Expr comparison(Op op, const Expr &a, const Expr &b, const char *user) {
  return wrap(ir::compare(op, a, b, user));
}

Expr equality(Op op, const Expr &a, const Expr &b, const char *user) {
  if (unwrap(a, user).type().is_handle() && unwrap(b, user).type().is_handle()) {
    return arithmetic(op, reinterpret<uint64_t>(a), reinterpret<uint64_t>(b), user);
  }
  return comparison(op, a, b, user);
}

Expr bitwise(Op op, const Expr &a, const Expr &b, const char *user) {
  const Type left = integer_operand(a, user).type();
  const Type right = integer_operand(b, user).type();
  if (left.is_int() != right.is_int()) {
    user_error("The operands of ", user, " must both be signed or both unsigned, but are a ", left, " and a ", right,
               ". Cast one of them.");
  }
  if (left.is_bool() && right.is_bool() && op != Op::BitXor) {
    op = op == Op::BitAnd ? Op::And : Op::Or;
  }
  return arithmetic(op, a, b, user);
}

Op reversed(Op shift) {
  return shift == Op::ShiftLeft ? Op::ShiftRight : Op::ShiftLeft;
}

/// A count of the whole width or more shifts every bit out.
ir::Expr shift_by_constant(Op op, const ir::Expr &value, int64_t count) {
  const Type type = value.type();
  const auto distance = std::abs(std::clamp<int64_t>(count, -type.bits(), type.bits()));
  op = count < 0 ? reversed(op) : op;
  if (distance == type.bits() && (op == Op::ShiftLeft || type.is_uint())) {
    return value * 0;
  }
  return distance == 0 ? value : binary(op, value, ir::constant(type, std::min<int64_t>(distance, type.bits() - 1)));
}

Expr shift(Op op, const Expr &a, const Expr &b, const char *user) {
  const ir::Expr count = integer_operand(b, user);
  const Type narrow = integer_operand(a, user).type();
  const Type type = narrow.with_bits(std::max(narrow.bits(), count.type().bits()));
  const ir::Expr value = convert(type, unwrap(a));
  if (const std::optional<int64_t> known = as_int(count)) {
    return wrap(shift_by_constant(op, value, *known));
  }
  if (count.type().is_uint()) {
    return wrap(binary(op, value, convert(type, count)));
  }
  const ir::Expr forwards = binary(op, value, convert(type, max(count, 0)));
  return wrap(binary(reversed(op), forwards, convert(type, 0 - min(count, 0))));
}

} // namespace

Expr cast(Type type, const Expr &e) {
  const ir::Expr value = unwrap(e, "cast");
  ir::check_value_type(type, "A cast");
  if (type.is_handle() != value.type().is_handle()) {
    user_error("A ", value.type(), " cannot be cast to a ", type,
               ". To keep the bits of an address, use reinterpret().");
  }
  return wrap(convert(type, value));
}

Expr reinterpret(Type type, const Expr &e) {
  const ir::Expr value = unwrap(e, "reinterpret");
  ir::check_value_type(type, "A reinterpret");
  if (type.bits() != value.type().bits()) {
    user_error("A ", value.type(), " cannot be reinterpreted as a ", type, ", which has another number of bits.");
  }
  return wrap(ir::reinterpret(type, value));
}

Expr operator+(const Expr &a, const Expr &b) {
  return arithmetic(Op::Add, a, b, "operator+");
}
Expr operator+(const Expr &a, int b) {
  return a + literal(a, b, "operator+");
}
Expr operator+(int a, const Expr &b) {
  return literal(b, a, "operator+") + b;
}
Expr operator+(const Expr &a, float b) {
  return a + Expr(b);
}
Expr operator+(float a, const Expr &b) {
  return Expr(a) + b;
}

Expr operator-(const Expr &a, const Expr &b) {
  return arithmetic(Op::Sub, a, b, "operator-");
}
Expr operator-(const Expr &a, int b) {
  return a - literal(a, b, "operator-");
}
Expr operator-(int a, const Expr &b) {
  return literal(b, a, "operator-") - b;
}
Expr operator-(const Expr &a, float b) {
  return a - Expr(b);
}
Expr operator-(float a, const Expr &b) {
  return Expr(a) - b;
}

Expr operator*(const Expr &a, const Expr &b) {
  return arithmetic(Op::Mul, a, b, "operator*");
}
Expr operator*(const Expr &a, int b) {
  return a * literal(a, b, "operator*");
}
Expr operator*(int a, const Expr &b) {
  return literal(b, a, "operator*") * b;
}
Expr operator*(const Expr &a, float b) {
  return a * Expr(b);
}
Expr operator*(float a, const Expr &b) {
  return Expr(a) * b;
}

Expr operator/(const Expr &a, const Expr &b) {
  return arithmetic(Op::Div, a, b, "operator/");
}
Expr operator/(const Expr &a, int b) {
  return a / literal(a, b, "operator/");
}
Expr operator/(int a, const Expr &b) {
  return literal(b, a, "operator/") / b;
}
Expr operator/(const Expr &a, float b) {
  return a / Expr(b);
}
Expr operator/(float a, const Expr &b) {
  return Expr(a) / b;
}

Expr operator%(const Expr &a, const Expr &b) {
  return arithmetic(Op::Mod, a, b, "operator%");
}
Expr operator%(const Expr &a, int b) {
  return a % literal(a, b, "operator%");
}
Expr operator%(int a, const Expr &b) {
  return literal(b, a, "operator%") % b;
}
Expr operator%(const Expr &a, float b) {
  return a % Expr(b);
}
Expr operator%(float a, const Expr &b) {
  return Expr(a) % b;
}

Expr operator<(const Expr &a, const Expr &b) {
  return comparison(Op::Less, a, b, "operator<");
}
Expr operator<(const Expr &a, int b) {
  return a < literal(a, b, "operator<");
}
Expr operator<(int a, const Expr &b) {
  return literal(b, a, "operator<") < b;
}
Expr operator<(const Expr &a, float b) {
  return a < Expr(b);
}
Expr operator<(float a, const Expr &b) {
  return Expr(a) < b;
}

Expr operator<=(const Expr &a, const Expr &b) {
  return comparison(Op::LessEqual, a, b, "operator<=");
}
Expr operator<=(const Expr &a, int b) {
  return a <= literal(a, b, "operator<=");
}
Expr operator<=(int a, const Expr &b) {
  return literal(b, a, "operator<=") <= b;
}
Expr operator<=(const Expr &a, float b) {
  return a <= Expr(b);
}
Expr operator<=(float a, const Expr &b) {
  return Expr(a) <= b;
}

Expr operator>(const Expr &a, const Expr &b) {
  return comparison(Op::Less, b, a, "operator>");
}
Expr operator>(const Expr &a, int b) {
  return a > literal(a, b, "operator>");
}
Expr operator>(int a, const Expr &b) {
  return literal(b, a, "operator>") > b;
}
Expr operator>(const Expr &a, float b) {
  return a > Expr(b);
}
Expr operator>(float a, const Expr &b) {
  return Expr(a) > b;
}

Expr operator>=(const Expr &a, const Expr &b) {
  return comparison(Op::LessEqual, b, a, "operator>=");
}
Expr operator>=(const Expr &a, int b) {
  return a >= literal(a, b, "operator>=");
}
Expr operator>=(int a, const Expr &b) {
  return literal(b, a, "operator>=") >= b;
}
Expr operator>=(const Expr &a, float b) {
  return a >= Expr(b);
}
Expr operator>=(float a, const Expr &b) {
  return Expr(a) >= b;
}

Expr operator==(const Expr &a, const Expr &b) {
  return equality(Op::Equal, a, b, "operator==");
}
Expr operator==(const Expr &a, int b) {
  return a == literal(a, b, "operator==");
}
Expr operator==(int a, const Expr &b) {
  return literal(b, a, "operator==") == b;
}
Expr operator==(const Expr &a, float b) {
  return a == Expr(b);
}
Expr operator==(float a, const Expr &b) {
  return Expr(a) == b;
}

Expr operator!=(const Expr &a, const Expr &b) {
  return equality(Op::NotEqual, a, b, "operator!=");
}
Expr operator!=(const Expr &a, int b) {
  return a != literal(a, b, "operator!=");
}
Expr operator!=(int a, const Expr &b) {
  return literal(b, a, "operator!=") != b;
}
Expr operator!=(const Expr &a, float b) {
  return a != Expr(b);
}
Expr operator!=(float a, const Expr &b) {
  return Expr(a) != b;
}

Expr min(const Expr &a, const Expr &b) {
  return arithmetic(Op::Min, a, b, "min");
}
Expr min(const Expr &a, int b) {
  return min(a, literal(a, b, "min"));
}
Expr min(int a, const Expr &b) {
  return min(literal(b, a, "min"), b);
}
Expr min(const Expr &a, float b) {
  return min(a, Expr(b));
}
Expr min(float a, const Expr &b) {
  return min(Expr(a), b);
}

Expr max(const Expr &a, const Expr &b) {
  return arithmetic(Op::Max, a, b, "max");
}
Expr max(const Expr &a, int b) {
  return max(a, literal(a, b, "max"));
}
Expr max(int a, const Expr &b) {
  return max(literal(b, a, "max"), b);
}
Expr max(const Expr &a, float b) {
  return max(a, Expr(b));
}
Expr max(float a, const Expr &b) {
  return max(Expr(a), b);
}

Expr operator&(const Expr &a, const Expr &b) {
  return bitwise(Op::BitAnd, a, b, "operator&");
}
Expr operator&(const Expr &a, int b) {
  return a & literal(a, b, "operator&");
}
Expr operator&(int a, const Expr &b) {
  return literal(b, a, "operator&") & b;
}

Expr operator|(const Expr &a, const Expr &b) {
  return bitwise(Op::BitOr, a, b, "operator|");
}
Expr operator|(const Expr &a, int b) {
  return a | literal(a, b, "operator|");
}
Expr operator|(int a, const Expr &b) {
  return literal(b, a, "operator|") | b;
}

Expr operator^(const Expr &a, const Expr &b) {
  return bitwise(Op::BitXor, a, b, "operator^");
}
Expr operator^(const Expr &a, int b) {
  return a ^ literal(a, b, "operator^");
}
Expr operator^(int a, const Expr &b) {
  return literal(b, a, "operator^") ^ b;
}

Expr &operator+=(Expr &a, const Expr &b) {
  return a = a + cast(unwrap(a, "operator+=").type(), b);
}
Expr &operator-=(Expr &a, const Expr &b) {
  return a = a - cast(unwrap(a, "operator-=").type(), b);
}
Expr &operator*=(Expr &a, const Expr &b) {
  return a = a * cast(unwrap(a, "operator*=").type(), b);
}
Expr &operator/=(Expr &a, const Expr &b) {
  return a = a / cast(unwrap(a, "operator/=").type(), b);
}

Expr operator&&(const Expr &a, const Expr &b) {
  return wrap(bool_operand(a, "operator&&") && bool_operand(b, "operator&&"));
}
Expr operator&&(const Expr &a, bool b) {
  return a && wrap(ir::boolean(b));
}
Expr operator&&(bool a, const Expr &b) {
  return wrap(ir::boolean(a)) && b;
}
Expr operator||(const Expr &a, const Expr &b) {
  return wrap(bool_operand(a, "operator||") || bool_operand(b, "operator||"));
}
Expr operator||(const Expr &a, bool b) {
  return a || wrap(ir::boolean(b));
}
Expr operator||(bool a, const Expr &b) {
  return wrap(ir::boolean(a)) || b;
}
Expr operator!(const Expr &a) {
  return wrap(!bool_operand(a, "operator!"));
}

Expr operator-(const Expr &a) {
  const ir::Expr value = unwrap(a, "operator-");
  if (const std::optional<double> known = as_float(value)) {
    return wrap(ir::float_constant(value.type(), -*known));
  }
  if (value.op() == Op::Constant) {
    return wrap(ir::constant(value.type(), static_cast<int64_t>(0 - value->payload)));
  }
  return value.type().is_float() ? wrap(math(ir::MathFunction::Negate, {value})) : 0 - a;
}

Expr operator~(const Expr &a) {
  const Type type = integer_operand(a, "operator~").type();
  return type.is_bool() ? !a : a ^ wrap(ir::constant(type, -1));
}

Expr operator<<(const Expr &a, const Expr &count) {
  return shift(Op::ShiftLeft, a, count, "operator<<");
}
Expr operator>>(const Expr &a, const Expr &count) {
  return shift(Op::ShiftRight, a, count, "operator>>");
}
Expr operator<<(const Expr &a, int count) {
  return wrap(shift_by_constant(Op::ShiftLeft, integer_operand(a, "operator<<"), count));
}
Expr operator>>(const Expr &a, int count) {
  return wrap(shift_by_constant(Op::ShiftRight, integer_operand(a, "operator>>"), count));
}

} // namespace sylvite
