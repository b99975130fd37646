#include "sylvite/fixed_point.h"

#include <algorithm>
#include <bit>

#include "lang/algorithm/coercion.h"
#include "lang/program/parameter.h"
#include "sylvite/math_functions.h"
#include "sylvite/operators.h"

namespace sylvite {

using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

/// Two operands in one type. An int32 constant stands for a C++ int, and so takes the other's type if it fits.
std::pair<Expr, Expr> matched(const Expr &a, const Expr &b, const char *user) {
  const auto beside = [&](const Expr &e, const Expr &other) {
    const std::optional<int64_t> value = unwrap(e, user).type() == Int(32) ? as_int(unwrap(e)) : std::nullopt;
    return value && unwrap(other, user).type().can_represent(*value) ? cast(other.type(), e) : e;
  };
  const auto [left, right] = ir::match_types(beside(a, b), beside(b, a), user);
  return {wrap(left), wrap(right)};
}

std::pair<Expr, Expr> matched_integers(const Expr &a, const Expr &b, const char *user) {
  ir::integer_operand(a, user);
  ir::integer_operand(b, user);
  return matched(a, b, user);
}

Type wider(Type type, const char *user) {
  if (type.bits() == 64) {
    user_error(user, " needs a type twice as wide as ", type, ", and there is none.");
  }
  return type.widen();
}

Expr widened(const Expr &e, const char *user) {
  return cast(wider(unwrap(e, user).type(), user), e);
}

/// `b` in the type of `a`.
Expr widened_right(const Expr &a, const Expr &b, const char *user) {
  if (unwrap(a, user).type().bits() != wider(unwrap(b, user).type(), user).bits()) {
    user_error(user, " takes a second operand half as wide as its first, but was given a ", a.type(), " and a ",
               b.type(), ".");
  }
  return cast(a.type(), b);
}

Expr saturate_integer(Type type, const Expr &e) {
  const Type given = e.type();
  Expr value = e;
  if (given.is_int() && (type.is_uint() || type.bits() < given.bits())) {
    value = max(value, cast(given, type.min()));
  }
  const auto magnitude_bits = [](Type t) { return t.bits() - (t.is_int() ? 1 : 0); };
  if (magnitude_bits(type) < magnitude_bits(given)) {
    value = min(value, cast(given, type.max()));
  }
  return cast(type, value);
}

/// The bit that shifting right by `count` drops last; 0 unless that is positive.
Expr rounding_bit(const Expr &a, const Expr &count) {
  const Expr positive = cast(UInt(count.type().bits()), max(count, 1));
  const Expr bit = (a >> (positive - 1)) & 1;
  return select(count > 0, bit, 0);
}

Expr unsigned_bits(const Expr &e, const char *user) {
  return reinterpret(UInt(unwrap(e, user).type().bits()), e);
}

} // namespace

Expr saturating_cast(Type type, const Expr &e) {
  const Type given = ir::match_types(e, e, "saturating_cast").first.type();
  ir::check_value_type(type, "A saturating_cast");
  if (type.is_int_or_uint()) {
    return !given.is_float() ? saturate_integer(type, e) : type.is_bool() ? e >= 1 : cast(type, e);
  }
  if (type.is_handle() || type.bits() == 64 || (type.bits() == 32 && given != Float(64))) {
    return cast(type, e);
  }
  const Expr value = given == Float(64) ? e : cast<float>(e);
  const double largest = type.bits() == 32 ? 0x1.fffffep127 : type.is_bfloat() ? 0x1.fep127 : 65504;
  const Expr limit = cast(value.type(), Expr(largest));
  return cast(type, select(is_inf(value), value, value > limit, limit, value < -limit, -limit, value));
}

Expr saturating_add(const Expr &a, const Expr &b) {
  const auto [left, right] = matched_integers(a, b, "saturating_add");
  const Type type = left.type();
  if (type.is_uint()) {
    return left + min(right, ~left);
  }
  if (type.bits() <= 16) {
    return saturating_cast(type, widening_add(left, right));
  }
  return clamp(left, type.min() - min(right, 0), type.max() - max(right, 0)) + right;
}

Expr saturating_sub(const Expr &a, const Expr &b) {
  const auto [left, right] = matched_integers(a, b, "saturating_sub");
  const Type type = left.type();
  if (type.is_uint()) {
    return max(left, right) - right;
  }
  if (type.bits() <= 16) {
    return saturating_cast(type, widening_sub(left, right));
  }
  return clamp(left, type.min() + max(right, 0), type.max() + min(right, 0)) - right;
}

Expr widening_add(const Expr &a, const Expr &b) {
  const auto [left, right] = matched(a, b, "widening_add");
  return widened(left, "widening_add") + widened(right, "widening_add");
}

Expr widening_sub(const Expr &a, const Expr &b) {
  const auto [left, right] = matched(a, b, "widening_sub");
  const Type wide = wider(left.type(), "widening_sub");
  const Type type = wide.is_uint() ? Int(wide.bits()) : wide;
  return cast(type, left) - cast(type, right);
}

Expr widening_mul(const Expr &a, const Expr &b) {
  // Each operand widens by its own sign.
  const Type type = wider(matched(a, b, "widening_mul").first.type(), "widening_mul");
  return cast(type, a) * cast(type, b);
}

Expr widening_shift_left(const Expr &a, const Expr &count) {
  return widened(a, "widening_shift_left") << count;
}
Expr widening_shift_left(const Expr &a, int count) {
  return widened(a, "widening_shift_left") << count;
}
Expr widening_shift_right(const Expr &a, const Expr &count) {
  return widened(a, "widening_shift_right") >> count;
}
Expr widening_shift_right(const Expr &a, int count) {
  return widened(a, "widening_shift_right") >> count;
}

Expr widen_right_add(const Expr &a, const Expr &b) {
  return a + widened_right(a, b, "widen_right_add");
}
Expr widen_right_sub(const Expr &a, const Expr &b) {
  return a - widened_right(a, b, "widen_right_sub");
}
Expr widen_right_mul(const Expr &a, const Expr &b) {
  return a * widened_right(a, b, "widen_right_mul");
}

Expr halving_add(const Expr &a, const Expr &b) {
  const auto [left, right] = matched_integers(a, b, "halving_add");
  return (left & right) + ((left ^ right) >> 1);
}

Expr rounding_halving_add(const Expr &a, const Expr &b) {
  const auto [left, right] = matched_integers(a, b, "rounding_halving_add");
  return (left | right) - ((left ^ right) >> 1);
}

Expr halving_sub(const Expr &a, const Expr &b) {
  const auto [left, right] = matched_integers(a, b, "halving_sub");
  return (left >> 1) - (right >> 1) - (~left & right & 1);
}

Expr rounding_shift_right(const Expr &a, const Expr &count) {
  const Expr shifted = a >> count;
  return shifted + rounding_bit(a, count);
}

Expr rounding_shift_right(const Expr &a, int count) {
  return count > 0 ? (a >> count) + ((a >> (count - 1)) & 1) : a >> count;
}

Expr rounding_shift_left(const Expr &a, const Expr &count) {
  return ir::integer_operand(count, "rounding_shift_left").type().is_uint() ? a << count
                                                                            : rounding_shift_right(a, -count);
}

Expr rounding_shift_left(const Expr &a, int count) {
  return count < 0 ? rounding_shift_right(a, -std::max(count, -INT32_MAX)) : a << count;
}

Expr mul_shift_right(const Expr &a, const Expr &b, const Expr &count) {
  const Expr product = widening_mul(a, b);
  return saturating_cast(product.type().narrow(), product >> count);
}

Expr rounding_mul_shift_right(const Expr &a, const Expr &b, const Expr &count) {
  const Expr product = widening_mul(a, b);
  return saturating_cast(product.type().narrow(), rounding_shift_right(product, count));
}

Expr mul_shift_right(const Expr &a, const Expr &b, int count) {
  return mul_shift_right(a, b, cast<int8_t>(std::clamp(count, -64, 64)));
}
Expr rounding_mul_shift_right(const Expr &a, const Expr &b, int count) {
  return rounding_mul_shift_right(a, b, cast<int8_t>(std::clamp(count, -64, 64)));
}

Expr extract_bits(Type type, const Expr &e, const Expr &lowest) {
  const Expr given = unsigned_bits(e, "extract_bits");
  const int width = std::max(type.bits(), given.type().bits());
  const Expr start = cast<int>(wrap(ir::integer_operand(lowest, "extract_bits")));
  const Expr shifted = cast(UInt(width), given) >> cast<int8_t>(clamp(start, 1 - width, width - 1));
  const Expr bits = select(start > -width && start < width, shifted, 0);
  return type.is_bool() ? (bits & 1) != 0 : reinterpret(type, cast(UInt(type.bits()), bits));
}

Expr concat_bits(const std::vector<Expr> &parts) {
  if (!std::has_single_bit(parts.size()) || unwrap(parts[0], "concat_bits").type().bits() * parts.size() > 64) {
    user_error("concat_bits takes a power of two of values, with at most 64 bits in all, but was given ", parts.size(),
               ".");
  }
  const Type part = parts[0].type();
  const Type whole = part.with_bits(part.bits() * static_cast<int>(parts.size()));
  Expr bits = cast(UInt(whole.bits()), 0);
  for (size_t i = 0; i < parts.size(); i++) {
    if (unwrap(parts[i], "concat_bits").type() != part) {
      user_error("The values in concat_bits must have one type, but are a ", part, " and a ", parts[i].type(), ".");
    }
    bits = bits | cast(bits.type(), unsigned_bits(parts[i], "concat_bits")) << part.bits() * static_cast<int>(i);
  }
  return reinterpret(whole, bits);
}

} // namespace sylvite
