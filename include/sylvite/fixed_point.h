// Integer arithmetic that saturates, widens or rounds instead of wrapping, and access to groups of bits.
#pragma once

#include "sylvite/expr.h"

namespace sylvite {

/// Clamps to the range of the type, and then casts. NaN gives an integer 0.
Expr saturating_cast(Type type, const Expr &e);
template <class T>
Expr saturating_cast(const Expr &e) {
  return saturating_cast(type_of<T>(), e);
}

Expr saturating_add(const Expr &a, const Expr &b);
Expr saturating_sub(const Expr &a, const Expr &b);

/// In twice the width of the operands. A difference is signed, and so is a product of mixed signs.
Expr widening_add(const Expr &a, const Expr &b);
Expr widening_sub(const Expr &a, const Expr &b);
Expr widening_mul(const Expr &a, const Expr &b);
Expr widening_shift_left(const Expr &a, const Expr &count);
Expr widening_shift_left(const Expr &a, int count);
Expr widening_shift_right(const Expr &a, const Expr &count);
Expr widening_shift_right(const Expr &a, int count);

/// For a `b` of half the width of `a`, which gives the result its type.
Expr widen_right_add(const Expr &a, const Expr &b);
Expr widen_right_sub(const Expr &a, const Expr &b);
Expr widen_right_mul(const Expr &a, const Expr &b);

/// (a + b) / 2, (a - b) / 2 and (a + b + 1) / 2, without overflow on the way.
Expr halving_add(const Expr &a, const Expr &b);
Expr halving_sub(const Expr &a, const Expr &b);
Expr rounding_halving_add(const Expr &a, const Expr &b);

/// Shifts in which bits that leave on the right round the result, with halves going up.
Expr rounding_shift_left(const Expr &a, const Expr &count);
Expr rounding_shift_left(const Expr &a, int count);
Expr rounding_shift_right(const Expr &a, const Expr &count);
Expr rounding_shift_right(const Expr &a, int count);

/// The wide product, shifted right and saturated to the operands' type.
Expr mul_shift_right(const Expr &a, const Expr &b, const Expr &count);
Expr mul_shift_right(const Expr &a, const Expr &b, int count);
Expr rounding_mul_shift_right(const Expr &a, const Expr &b, const Expr &count);
Expr rounding_mul_shift_right(const Expr &a, const Expr &b, int count);

/// As many bits as the type has, from bit `lowest` up. Those outside `e` are 0.
Expr extract_bits(Type type, const Expr &e, const Expr &lowest);
template <class T>
Expr extract_bits(const Expr &e, const Expr &lowest) {
  return extract_bits(type_of<T>(), e, lowest);
}

/// The bits of 1, 2, 4 or 8 values of one type, the first being the lowest.
Expr concat_bits(const std::vector<Expr> &parts);

} // namespace sylvite
