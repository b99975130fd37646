// Mathematical functions of Exprs. Unless noted, an integer argument is converted to float32.
#pragma once

#include "sylvite/expr.h"

namespace sylvite {

Expr sqrt(const Expr &x);
/// 1 / sqrt(x).
Expr rsqrt(const Expr &x);
Expr exp(const Expr &x);
Expr exp2(const Expr &x);
Expr log(const Expr &x);
Expr log2(const Expr &x);
/// exp(x) - 1 and log(1 + x), with no loss near 0.
Expr expm1(const Expr &x);
Expr log1p(const Expr &x);
/// 1 / (1 + exp(-x)).
Expr sigmoid(const Expr &x);
Expr erf(const Expr &x);
Expr sin(const Expr &x);
Expr cos(const Expr &x);
Expr tan(const Expr &x);
Expr asin(const Expr &x);
Expr acos(const Expr &x);
Expr atan(const Expr &x);
Expr sinh(const Expr &x);
Expr cosh(const Expr &x);
Expr tanh(const Expr &x);
Expr asinh(const Expr &x);
Expr acosh(const Expr &x);
Expr atanh(const Expr &x);
Expr atan2(const Expr &y, const Expr &x);
Expr hypot(const Expr &x, const Expr &y);
/// A constant integer exponent multiplies, and so keeps the type of `x`.
Expr pow(const Expr &x, const Expr &y);
/// a * b + c, rounded once.
Expr fma(const Expr &a, const Expr &b, const Expr &c);

/// Faster and less exact, for float32 only.
Expr fast_sin(const Expr &x);
Expr fast_cos(const Expr &x);
Expr fast_tanh(const Expr &x);
Expr fast_exp(const Expr &x);
Expr fast_log(const Expr &x);
Expr fast_inverse(const Expr &x);
Expr fast_inverse_sqrt(const Expr &x);
Expr fast_pow(const Expr &x, const Expr &y);

Expr floor(const Expr &x);
Expr ceil(const Expr &x);
Expr trunc(const Expr &x);
/// Ties go to the even neighbour.
Expr round(const Expr &x);
/// x - trunc(x).
Expr fract(const Expr &x);

/// For floats only.
Expr is_nan(const Expr &x);
Expr is_inf(const Expr &x);
Expr is_finite(const Expr &x);

/// For integers these are unsigned, and cannot overflow.
Expr abs(const Expr &x);
Expr absd(const Expr &a, const Expr &b);

/// Runs from `zero` to `one` as the weight runs from 0 to 1, or for an unsigned weight to its type's maximum.
Expr lerp(const Expr &zero, const Expr &one, const Expr &weight);

/// For integers only.
Expr popcount(const Expr &x);
Expr count_leading_zeros(const Expr &x);
Expr count_trailing_zeros(const Expr &x);
/// Division and remainder as in C.
Expr div_round_to_zero(const Expr &a, const Expr &b);
Expr mod_round_to_zero(const Expr &a, const Expr &b);

} // namespace sylvite
