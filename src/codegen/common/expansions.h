// Operations that some hardware lacks, written with ones that all of it has. Each works on vectors too, and gives
// every lane the answer that a scalar would get.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

inline bool is_short_float(Type type) {
  return type.is_float() && type.bits() <= 16;
}

/// An operation on floats of 8 or 16 bits, as the same one on wider floats and one rounding.
Expr with_wider_floats(const Expr &e);

/// A Cast to or from such a float, where the other type is not float32, as two Casts that round only once.
Expr cast_through_float32(const Expr &e);

/// A Cast between float32 and such a float, in integer arithmetic.
Expr cast_in_software(const Expr &e);

/// A float32 Math node as a polynomial, or an undefined Expr if there is none for its function.
/// Exp and Log are within 2 ulp, and keep NaN, infinity and denormals.
Expr as_polynomial(const Expr &e);

} // namespace sylvite::ir
