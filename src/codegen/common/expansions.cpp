#include "codegen/common/expansions.h"

#include <limits>
#include <numbers>

#include "ir/build.h"
#include "tables/float_formats.h"

namespace sylvite::ir {

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Expr as(Type element, const Expr &e) {
  return cast(element.with_lanes(e.type().lanes()), e);
}
Expr bits_as(Type element, const Expr &e) {
  return reinterpret(element.with_lanes(e.type().lanes()), e);
}
Expr like(const Expr &e, double value) {
  return float_constant(e.type(), value);
}
Expr operator&(const Expr &a, const Expr &b) {
  return binary(Op::BitAnd, a, b);
}
Expr operator|(const Expr &a, const Expr &b) {
  return binary(Op::BitOr, a, b);
}
Expr operator^(const Expr &a, const Expr &b) {
  return binary(Op::BitXor, a, b);
}
Expr operator<<(const Expr &a, int count) {
  return binary(Op::ShiftLeft, a, count);
}
Expr operator>>(const Expr &a, int count) {
  return binary(Op::ShiftRight, a, count);
}
Expr magnitude_of(const Expr &e) {
  return math(MathFunction::Abs, {e});
}

/// A float64 as a float32 whose last bit is set if anything was lost, so that rounding it again is exact.
Expr round_to_odd(const Expr &value) {
  Expr nearest = as(Float(32), value);
  Expr back = as(Float(64), nearest);
  Expr bits = bits_as(UInt(32), nearest);
  Expr toward_zero = select(magnitude_of(back) > magnitude_of(value), bits - 1, bits);
  return bits_as(Float(32), select(equal(back, value), bits, toward_zero | 1));
}

Expr float32_of_float16(const Expr &bits) {
  Expr magnitude = bits & 0x7fff;
  Expr denormal = as(Float(32), as(Int(32), magnitude));
  denormal = bits_as(UInt(32), denormal * like(denormal, 0x1p-24));
  Expr rebiased = (magnitude << 13) + select(magnitude < 0x7c00, constant(bits.type(), 112 << 23), 224 << 23);
  return bits_as(Float(32), select(magnitude < 0x400, denormal, rebiased) | (bits & 0x8000) << 16);
}

Expr float16_bits_of(const Expr &value) {
  Expr bits = bits_as(UInt(32), value);
  Expr magnitude = bits & 0x7fffffff;
  // Next to 0.5, a float32's last place is that of a denormal float16, so the sum does the rounding.
  Expr denormal = bits_as(UInt(32), strictly(magnitude_of(value) + like(value, 0.5))) - (126 << 23);
  Expr normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  Expr finite = select(magnitude < (113 << 23), denormal, min(normal, 0x7c00));
  return select(magnitude > 0x7f800000, 0x7e00, finite) | (bits >> 16 & 0x8000);
}

Expr bfloat16_bits_of(const Expr &value) {
  Expr bits = bits_as(UInt(32), value);
  return select(equal(value, value), (bits + 0x7fff + (bits >> 16 & 1)) >> 16, bits >> 16 | 0x40);
}

Expr float32_of_float8(Type type, const Expr &bits) {
  // Each is a float16 with fewer bits, and in e4m3 with another bias.
  if (type == Float8E5M2()) {
    return as(Float(32), bits_as(Float(16), as(UInt(16), bits << 8)));
  }
  const Expr half = select(equal(bits & 0x7f, 0x7f), 0x7e00, (bits & 0x7f) << 7 | (bits & 0x80) << 8);
  const Expr scaled = as(Float(32), bits_as(Float(16), as(UInt(16), half)));
  return strictly(scaled * like(scaled, 256));
}

Expr float8_bits_of(const FloatFormat &format, const Expr &value) {
  const int dropped = 24 - format.significand_bits, bias = (1 << (format.exponent_bits() - 1)) - 1;
  const Expr bits = bits_as(UInt(32), value), magnitude = bits & 0x7fffffff;
  // Next to this power of two, a float32's last place is that of a denormal, so the sum does the rounding.
  const int anchor = 1 - bias + dropped;
  const Expr denormal =
      bits_as(UInt(32), strictly(magnitude_of(value) + like(value, std::ldexp(1, anchor)))) - ((127 + anchor) << 23);
  const Expr normal =
      (magnitude - ((127 - bias) << 23) + ((1 << (dropped - 1)) - 1) + (magnitude >> dropped & 1)) >> dropped;
  const Expr finite =
      select(magnitude < ((128 - bias) << 23), denormal, min(normal, static_cast<int>(format.to_bits(infinity))));
  return select(magnitude > 0x7f800000, 0x7f, finite | (bits >> 24 & 0x80));
}

/// The coefficients start with the highest power's.
Expr horner(const Expr &x, std::initializer_list<double> coefficients) {
  Expr sum;
  for (double coefficient : coefficients) {
    sum = sum.defined() ? sum * x + like(x, coefficient) : like(x, coefficient);
  }
  return sum;
}

/// Adding this to a float32 of less than 2^22 rounds it to an integer, which the sum's low bits then hold.
constexpr double rounder = 0x1.8p23;
constexpr int rounder_bits = 0x4b400000;

/// log(2) in two parts. The first is short, so that its multiples are exact.
constexpr double log2_high = 0x1.62ep-1, log2_low = std::numbers::ln2 - log2_high;

Expr exp_polynomial(const Expr &argument) {
  Expr x = select(argument > like(argument, 89), like(argument, 89), argument);
  x = select(x < like(x, -104), like(x, -104), x);
  Expr shifted = x * like(x, std::numbers::log2e) + like(x, rounder);
  Expr k = shifted - like(x, rounder);
  Expr r = x - k * like(x, log2_high) - k * like(x, log2_low);
  Expr series = horner(r, {1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2}) * (r * r) + r + like(x, 1);
  // 2^k is applied in two halves, because it may not be a normal float itself.
  Expr exponent = bits_as(UInt(32), shifted) - (rounder_bits - 2 * 127);
  Expr half = exponent >> 1;
  return series * bits_as(Float(32), half << 23) * bits_as(Float(32), (exponent - half) << 23);
}

Expr log_polynomial(const Expr &x) {
  constexpr int sqrt_half_bits = 0x3f3504f3;
  Expr is_denormal = x < like(x, 0x1p-126);
  Expr offset = bits_as(UInt(32), select(is_denormal, x * like(x, 0x1p24), x)) - sqrt_half_bits;
  Expr k = as(Float(32), bits_as(Int(32), offset) >> 23) - select(is_denormal, like(x, 24), like(x, 0));
  // With s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - s (f - s^2 (2/3 + 2/5 s^2 + ...)).
  Expr f = bits_as(Float(32), (offset & 0x7fffff) + sqrt_half_bits) - like(x, 1);
  Expr s = f / (f + like(x, 2));
  Expr series = f - s * (f - s * s * horner(s * s, {2. / 9, 2. / 7, 2. / 5, 2. / 3}));
  Expr result = series + k * like(x, log2_low) + k * like(x, log2_high);
  Expr not_positive =
      select(equal(x, like(x, 0)), like(x, -infinity), like(x, std::numeric_limits<double>::quiet_NaN()));
  return select(x > like(x, 0), select(x < like(x, infinity), result, x), not_positive);
}

/// sin(x + half_turns * pi).
Expr sine_polynomial(const Expr &x, double half_turns) {
  constexpr double pi_high = 0x1.92p1, pi_low = std::numbers::pi - pi_high;
  Expr shifted = x * like(x, std::numbers::inv_pi) + like(x, half_turns) + like(x, rounder);
  Expr k = shifted - like(x, rounder) - like(x, half_turns);
  Expr r = x - k * like(x, pi_high) - k * like(x, pi_low);
  Expr series = horner(r * r, {-1. / 39916800, 1. / 362880, -1. / 5040, 1. / 120, -1. / 6, 1}) * r;
  return bits_as(Float(32), bits_as(UInt(32), series) ^ bits_as(UInt(32), shifted) << 31);
}

Expr tanh_polynomial(const Expr &x) {
  Expr near_zero = horner(x * x, {62. / 2835, -17. / 315, 2. / 15, -1. / 3, 1}) * x;
  Expr elsewhere = like(x, 1) - like(x, 2) / (exp_polynomial(x + x) + like(x, 1));
  return select(magnitude_of(x) < like(x, 0.25), near_zero, elsewhere);
}

} // namespace

Expr with_wider_floats(const Expr &e) {
  // float32 has enough bits for a second rounding to be harmless, except after a fused multiply-add.
  bool is_fma = e.op() == Op::Math && static_cast<MathFunction>(e->payload) == MathFunction::Fma;
  Type wide = Float(is_fma ? 64 : 32, e.type().lanes());
  std::vector<Expr> operands;
  for (const Expr &operand : e->operands) {
    operands.push_back(cast(wide, operand));
  }
  // An approximate quotient or root could round the wrong way.
  bool strict = e->strict || e.op() != Op::Math || static_cast<MathFunction>(e->payload) == MathFunction::Sqrt;
  Type result = e.type().is_float() ? wide : e.type();
  return cast(e.type(), make_node(e.op(), result, std::move(operands), e->payload, e->entity, strict));
}

Expr cast_through_float32(const Expr &e) {
  bool is_exact = e[0].type().bits() <= 16;
  return cast(e.type(), is_exact ? as(Float(32), e[0]) : round_to_odd(as(Float(64), e[0])));
}

Expr cast_in_software(const Expr &e) {
  if (e.type().is_float8()) {
    return reinterpret(e.type(), as(UInt(8), float8_bits_of(*float_format(e.type()), e[0])));
  }
  if (e[0].type().is_float8()) {
    return float32_of_float8(e[0].type().element_of(), as(UInt(32), bits_as(UInt(8), e[0])));
  }
  if (is_short_float(e.type())) {
    return reinterpret(e.type(), as(UInt(16), e.type().is_bfloat() ? bfloat16_bits_of(e[0]) : float16_bits_of(e[0])));
  }
  Expr bits = as(UInt(32), bits_as(UInt(16), e[0]));
  return e[0].type().is_bfloat() ? bits_as(Float(32), bits << 16) : float32_of_float16(bits);
}

Expr as_polynomial(const Expr &e) {
  if (e.type().element_of() != Float(32)) {
    return {};
  }
  switch (static_cast<MathFunction>(e->payload)) {
  case MathFunction::Exp:
  case MathFunction::FastExp:
    return exp_polynomial(e[0]);
  case MathFunction::Log:
  case MathFunction::FastLog:
    return log_polynomial(e[0]);
  case MathFunction::Hypot: {
    // No square of a float32 overflows a float64.
    Expr a = as(Float(64), e[0]), b = as(Float(64), e[1]);
    Expr is_infinite = equal(magnitude_of(e[0]), like(e, infinity)) || equal(magnitude_of(e[1]), like(e, infinity));
    return select(is_infinite, like(e, infinity), as(Float(32), math(MathFunction::Sqrt, {a * a + b * b})));
  }
  case MathFunction::FastSin:
    return sine_polynomial(e[0], 0);
  case MathFunction::FastCos:
    return sine_polynomial(e[0], 0.5);
  case MathFunction::FastTanh:
    return tanh_polynomial(e[0]);
  default:
    return {};
  }
}

} // namespace sylvite::ir
