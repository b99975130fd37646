#include "sylvite/math_functions.h"

#include "lang/algorithm/coercion.h"
#include "sylvite/operators.h"

namespace sylvite {

using ir::MathFunction;
using ir::unwrap;
using ir::user_error;
using ir::wrap;

namespace {

/// The type that a function of `x` is computed in.
Type math_type(const Expr &x, const char *user) {
  const Type type = unwrap(x, user).type();
  return type == Float(16) || type == Float(64) ? type : Float(32);
}

/// The same for two operands. A float16 stays one only beside what a float16 holds.
Type math_type(const Expr &x, const Expr &y, const char *user) {
  const Type first = math_type(x, user), second = math_type(y, user);
  if (first == Float(64) || second == Float(64)) {
    return Float(64);
  }
  return first == Float(16) && ir::lossless_cast(first, unwrap(y)).defined() ? first : Float(32);
}

Expr call(MathFunction function, Type type, const std::vector<Expr> &operands) {
  std::vector<ir::Expr> converted;
  converted.reserve(operands.size());
  for (const Expr &operand : operands) {
    converted.push_back(unwrap(cast(type, operand)));
  }
  return wrap(math(function, std::move(converted)));
}

Expr of_float(MathFunction function, const Expr &x, const char *user) {
  return call(function, math_type(x, user), {x});
}

Expr of_float32(MathFunction function, const Expr &x, const char *user) {
  if (const Type type = unwrap(x, user).type(); type != Float(32)) {
    user_error(user, " takes a float32, but was given a ", type, ".");
  }
  return call(function, Float(32), {x});
}

Expr of_integer(MathFunction function, const Expr &x, const char *user) {
  return wrap(math(function, {ir::integer_operand(x, user)}));
}

ir::Expr float_operand(const Expr &x, const char *user) {
  ir::Expr operand = unwrap(x, user);
  if (!operand.type().is_float()) {
    user_error(user, " takes a float, but was given a ", operand.type(), ".");
  }
  return operand;
}

Expr compare_strictly(ir::Op op, const ir::Expr &a, const ir::Expr &b) {
  return wrap(ir::make_node(op, Bool(), {a, b}, 0, nullptr, true));
}

Expr compare_with_infinity(ir::Op op, const Expr &x, const char *user) {
  const ir::Expr value = float_operand(x, user).type().is_float8() ? unwrap(cast<float>(x)) : unwrap(x);
  return compare_strictly(op, math(MathFunction::Abs, {value}), ir::type_max(value.type()));
}

Expr integer_power(const Expr &x, int64_t exponent) {
  Expr result;
  Expr square = x;
  for (uint64_t rest = exponent < 0 ? 0 - static_cast<uint64_t>(exponent) : exponent; rest != 0; rest /= 2) {
    if (rest % 2 == 1) {
      result = result.defined() ? result * square : square;
    }
    square = square * square;
  }
  return exponent == 0 ? cast(x.type(), 1) : exponent < 0 ? 1 / result : result;
}

std::optional<int64_t> integer_exponent(const Expr &y, const char *user) {
  const ir::Expr exponent = unwrap(y, user);
  return exponent.type().is_int() ? as_int(exponent) : std::nullopt;
}

/// The weight of an integer lerp, as a fraction of the maximum of an unsigned type.
Expr rescaled_weight(const Expr &weight, Type type) {
  const Type given = weight.type();
  if (given.is_float()) {
    // A float32 cannot hold the greatest uint32.
    const Type real = type.bits() == 32 || given.bits() == 64 ? Float(64) : Float(32);
    const Expr scaled = cast(real, weight) * cast(real, type.max());
    return type.is_bool() ? scaled >= 1 : cast(type, scaled);
  }
  if (given.bits() >= type.bits()) {
    const Expr top = weight >> (given.bits() - type.bits());
    return type.is_bool() ? top != 0 : cast(type, top);
  }
  return cast(type, weight) * (type.max() / cast(type, given.max()));
}

Expr integer_lerp(const Expr &zero, const Expr &one, const Expr &weight) {
  const Type type = zero.type();
  if (type.bits() > 32) {
    user_error("lerp takes integers of up to 32 bits, but was given a ", type, ". Cast the values to a float.");
  }
  if (const std::optional<double> known = as_float(unwrap(weight)); known && !(*known >= 0 && *known <= 1)) {
    user_error("The weight of an integer lerp must be from 0 to 1, but is ", *known, ".");
  }
  const Type narrow = UInt(type.bits());
  if (type.is_bool()) {
    return select(rescaled_weight(weight, narrow), one, zero);
  }
  // An integer weight keeps up to 32 of its bits, even if the values have fewer.
  const Type fraction =
      UInt(weight.type().is_float() ? type.bits() : std::clamp(weight.type().bits(), type.bits(), 32));
  const Type wide = fraction.widen();
  // Flipping the sign bit maps a signed type onto the unsigned one, in order.
  const Expr bias = cast(narrow, type.min());
  const auto biased = [&](const Expr &value) { return cast(wide, type.is_int() ? cast(narrow, value) ^ bias : value); };
  const Expr whole = cast(wide, fraction.max());
  const Expr share = cast(wide, rescaled_weight(weight, fraction));
  const Expr result = cast(narrow, (biased(zero) * (whole - share) + biased(one) * share + whole / 2) / whole);
  return type.is_int() ? cast(type, result ^ bias) : result;
}

} // namespace

Expr sqrt(const Expr &x) {
  return of_float(MathFunction::Sqrt, x, "sqrt");
}
Expr exp(const Expr &x) {
  return of_float(MathFunction::Exp, x, "exp");
}
Expr log(const Expr &x) {
  return of_float(MathFunction::Log, x, "log");
}
Expr rsqrt(const Expr &x) {
  return of_float(MathFunction::Rsqrt, x, "rsqrt");
}
Expr exp2(const Expr &x) {
  return of_float(MathFunction::Exp2, x, "exp2");
}
Expr log2(const Expr &x) {
  return of_float(MathFunction::Log2, x, "log2");
}
Expr expm1(const Expr &x) {
  return of_float(MathFunction::Expm1, x, "expm1");
}
Expr log1p(const Expr &x) {
  return of_float(MathFunction::Log1p, x, "log1p");
}
Expr sigmoid(const Expr &x) {
  return 1 / (1 + exp(-cast(math_type(x, "sigmoid"), x)));
}
Expr erf(const Expr &x) {
  return of_float(MathFunction::Erf, x, "erf");
}
Expr sin(const Expr &x) {
  return of_float(MathFunction::Sin, x, "sin");
}
Expr cos(const Expr &x) {
  return of_float(MathFunction::Cos, x, "cos");
}
Expr tan(const Expr &x) {
  return of_float(MathFunction::Tan, x, "tan");
}
Expr asin(const Expr &x) {
  return of_float(MathFunction::Asin, x, "asin");
}
Expr acos(const Expr &x) {
  return of_float(MathFunction::Acos, x, "acos");
}
Expr atan(const Expr &x) {
  return of_float(MathFunction::Atan, x, "atan");
}
Expr sinh(const Expr &x) {
  return of_float(MathFunction::Sinh, x, "sinh");
}
Expr cosh(const Expr &x) {
  return of_float(MathFunction::Cosh, x, "cosh");
}
Expr tanh(const Expr &x) {
  return of_float(MathFunction::Tanh, x, "tanh");
}
Expr asinh(const Expr &x) {
  return of_float(MathFunction::Asinh, x, "asinh");
}
Expr acosh(const Expr &x) {
  return of_float(MathFunction::Acosh, x, "acosh");
}
Expr atanh(const Expr &x) {
  return of_float(MathFunction::Atanh, x, "atanh");
}
Expr floor(const Expr &x) {
  return of_float(MathFunction::Floor, x, "floor");
}
Expr ceil(const Expr &x) {
  return of_float(MathFunction::Ceil, x, "ceil");
}
Expr trunc(const Expr &x) {
  return of_float(MathFunction::Trunc, x, "trunc");
}
Expr round(const Expr &x) {
  return of_float(MathFunction::Round, x, "round");
}

Expr fast_sin(const Expr &x) {
  return of_float32(MathFunction::FastSin, x, "fast_sin");
}
Expr fast_cos(const Expr &x) {
  return of_float32(MathFunction::FastCos, x, "fast_cos");
}
Expr fast_tanh(const Expr &x) {
  return of_float32(MathFunction::FastTanh, x, "fast_tanh");
}
Expr fast_exp(const Expr &x) {
  return of_float32(MathFunction::FastExp, x, "fast_exp");
}
Expr fast_log(const Expr &x) {
  return of_float32(MathFunction::FastLog, x, "fast_log");
}
Expr fast_inverse(const Expr &x) {
  return of_float32(MathFunction::FastInverse, x, "fast_inverse");
}
Expr fast_inverse_sqrt(const Expr &x) {
  return of_float32(MathFunction::FastInverseSqrt, x, "fast_inverse_sqrt");
}

Expr popcount(const Expr &x) {
  return of_integer(MathFunction::Popcount, x, "popcount");
}
Expr count_leading_zeros(const Expr &x) {
  return of_integer(MathFunction::CountLeadingZeros, x, "count_leading_zeros");
}
Expr count_trailing_zeros(const Expr &x) {
  return of_integer(MathFunction::CountTrailingZeros, x, "count_trailing_zeros");
}

Expr atan2(const Expr &y, const Expr &x) {
  return call(MathFunction::Atan2, math_type(y, x, "atan2"), {y, x});
}
Expr hypot(const Expr &x, const Expr &y) {
  return call(MathFunction::Hypot, math_type(x, y, "hypot"), {x, y});
}
Expr fract(const Expr &x) {
  return x - trunc(x);
}

Expr pow(const Expr &x, const Expr &y) {
  const std::optional<int64_t> exponent = integer_exponent(y, "pow");
  const Type type = math_type(x, y, "pow");
  return exponent ? integer_power(x, *exponent) : call(MathFunction::Pow, type, {x, y});
}

Expr fast_pow(const Expr &x, const Expr &y) {
  if (integer_exponent(y, "fast_pow")) {
    return pow(x, y);
  }
  const Expr base = cast<float>(x);
  return select(base == 0.f, 0.f, fast_exp(fast_log(base) * cast<float>(y)));
}

Expr fma(const Expr &a, const Expr &b, const Expr &c) {
  const Type type = (a * b + c).type();
  return call(MathFunction::Fma, type.is_float() ? type : Float(32), {a, b, c});
}

Expr is_nan(const Expr &x) {
  return compare_strictly(ir::Op::NotEqual, float_operand(x, "is_nan"), unwrap(x));
}
Expr is_inf(const Expr &x) {
  return compare_with_infinity(ir::Op::Equal, x, "is_inf");
}
Expr is_finite(const Expr &x) {
  return compare_with_infinity(ir::Op::Less, x, "is_finite");
}

Expr abs(const Expr &x) {
  const ir::Expr value = ir::match_types(x, x, "abs").first;
  return value.type().is_uint() ? x : wrap(math(MathFunction::Abs, {value}));
}

Expr absd(const Expr &a, const Expr &b) {
  const auto [left, right] = ir::match_types(a, b, "absd");
  if (left.type().is_float()) {
    return abs(wrap(left - right));
  }
  const Type type = UInt(left.type().bits());
  return wrap(convert(type, max(left, right)) - convert(type, min(left, right)));
}

Expr lerp(const Expr &zero, const Expr &one, const Expr &weight) {
  const auto [from, to] = ir::match_constants(zero, one, "lerp");
  const Type given = unwrap(weight, "lerp").type();
  if (!given.is_float() && !given.is_uint()) {
    user_error("The weight of lerp must be a float or an unsigned integer, but is a ", given, ".");
  }
  const Type type = from.type();
  if (!type.is_float()) {
    return integer_lerp(wrap(from), wrap(to), weight);
  }
  const Type real = given.bits() >= 32 || type.bits() == 64 ? Float(64) : Float(32);
  // A narrow float is rounded only once, at the end.
  const Type working = type.bits() < 32 ? Float(32) : type;
  const Expr share = cast(working, given.is_float() ? weight : cast(real, weight) / cast(real, given.max()));
  return cast(type, cast(working, wrap(from)) * (1 - share) + cast(working, wrap(to)) * share);
}

Expr div_round_to_zero(const Expr &a, const Expr &b) {
  const auto [left, right] = ir::match_types(wrap(ir::integer_operand(a, "div_round_to_zero")),
                                             wrap(ir::integer_operand(b, "div_round_to_zero")), "div_round_to_zero");
  if (left.type().is_uint()) {
    return wrap(left / right);
  }
  const Expr magnitude = abs(wrap(left)) / abs(wrap(right));
  return cast(left.type(), select(wrap(not_equal(left < 0, right < 0)), 0 - magnitude, magnitude));
}

Expr mod_round_to_zero(const Expr &a, const Expr &b) {
  const auto [left, right] = ir::match_types(wrap(ir::integer_operand(a, "mod_round_to_zero")),
                                             wrap(ir::integer_operand(b, "mod_round_to_zero")), "mod_round_to_zero");
  if (left.type().is_uint()) {
    return wrap(left % right);
  }
  const Expr magnitude = abs(wrap(left)) % abs(wrap(right));
  return cast(left.type(), select(wrap(left < 0), 0 - magnitude, magnitude));
}

} // namespace sylvite
