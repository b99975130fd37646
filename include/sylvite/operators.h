// Arithmetic, comparisons, casts and choices on Exprs.
//
// Nothing is promoted as in C: uint8 + uint8 is uint8. Of two types, a float beats an integer and the wider beats the
// narrower; mixed signs give a signed result. A C++ int takes the type of the other operand, and must fit in it.
#pragma once

#include <initializer_list>

#include "sylvite/expr.h"

namespace sylvite {

/// From a float to an integer this truncates and saturates, and gives 0 for a NaN.
Expr cast(Type type, const Expr &e);
template <class T>
Expr cast(const Expr &e) {
  return cast(type_of<T>(), e);
}

/// The same bits as another type of the same size.
Expr reinterpret(Type type, const Expr &e);
template <class T>
Expr reinterpret(const Expr &e) {
  return reinterpret(type_of<T>(), e);
}

Expr operator+(const Expr &a, const Expr &b);
Expr operator+(const Expr &a, int b);
Expr operator+(int a, const Expr &b);
Expr operator+(const Expr &a, float b);
Expr operator+(float a, const Expr &b);

Expr operator-(const Expr &a, const Expr &b);
Expr operator-(const Expr &a, int b);
Expr operator-(int a, const Expr &b);
Expr operator-(const Expr &a, float b);
Expr operator-(float a, const Expr &b);

Expr operator*(const Expr &a, const Expr &b);
Expr operator*(const Expr &a, int b);
Expr operator*(int a, const Expr &b);
Expr operator*(const Expr &a, float b);
Expr operator*(float a, const Expr &b);

/// For integers, the remainder is never negative, and both give 0 for a divisor of 0.
Expr operator/(const Expr &a, const Expr &b);
Expr operator/(const Expr &a, int b);
Expr operator/(int a, const Expr &b);
Expr operator/(const Expr &a, float b);
Expr operator/(float a, const Expr &b);

Expr operator%(const Expr &a, const Expr &b);
Expr operator%(const Expr &a, int b);
Expr operator%(int a, const Expr &b);
Expr operator%(const Expr &a, float b);
Expr operator%(float a, const Expr &b);

Expr operator<(const Expr &a, const Expr &b);
Expr operator<(const Expr &a, int b);
Expr operator<(int a, const Expr &b);
Expr operator<(const Expr &a, float b);
Expr operator<(float a, const Expr &b);

Expr operator<=(const Expr &a, const Expr &b);
Expr operator<=(const Expr &a, int b);
Expr operator<=(int a, const Expr &b);
Expr operator<=(const Expr &a, float b);
Expr operator<=(float a, const Expr &b);

Expr operator>(const Expr &a, const Expr &b);
Expr operator>(const Expr &a, int b);
Expr operator>(int a, const Expr &b);
Expr operator>(const Expr &a, float b);
Expr operator>(float a, const Expr &b);

Expr operator>=(const Expr &a, const Expr &b);
Expr operator>=(const Expr &a, int b);
Expr operator>=(int a, const Expr &b);
Expr operator>=(const Expr &a, float b);
Expr operator>=(float a, const Expr &b);

Expr operator==(const Expr &a, const Expr &b);
Expr operator==(const Expr &a, int b);
Expr operator==(int a, const Expr &b);
Expr operator==(const Expr &a, float b);
Expr operator==(float a, const Expr &b);

Expr operator!=(const Expr &a, const Expr &b);
Expr operator!=(const Expr &a, int b);
Expr operator!=(int a, const Expr &b);
Expr operator!=(const Expr &a, float b);
Expr operator!=(float a, const Expr &b);

Expr operator-(const Expr &a);

/// These keep the type of `a`.
Expr &operator+=(Expr &a, const Expr &b);
Expr &operator-=(Expr &a, const Expr &b);
Expr &operator*=(Expr &a, const Expr &b);
Expr &operator/=(Expr &a, const Expr &b);

/// Both sides are always evaluated.
Expr operator&&(const Expr &a, const Expr &b);
Expr operator&&(const Expr &a, bool b);
Expr operator&&(bool a, const Expr &b);
Expr operator||(const Expr &a, const Expr &b);
Expr operator||(const Expr &a, bool b);
Expr operator||(bool a, const Expr &b);
Expr operator!(const Expr &a);

/// The operands must both be signed or both unsigned.
Expr operator&(const Expr &a, const Expr &b);
Expr operator&(const Expr &a, int b);
Expr operator&(int a, const Expr &b);
Expr operator|(const Expr &a, const Expr &b);
Expr operator|(const Expr &a, int b);
Expr operator|(int a, const Expr &b);
Expr operator^(const Expr &a, const Expr &b);
Expr operator^(const Expr &a, int b);
Expr operator^(int a, const Expr &b);
Expr operator~(const Expr &a);

/// The result has the sign of `a` and the width of the wider operand. A negative count shifts the other way.
Expr operator<<(const Expr &a, const Expr &count);
Expr operator<<(const Expr &a, int count);
Expr operator>>(const Expr &a, const Expr &count);
Expr operator>>(const Expr &a, int count);

Expr min(const Expr &a, const Expr &b);
Expr min(const Expr &a, int b);
Expr min(int a, const Expr &b);
Expr min(const Expr &a, float b);
Expr min(float a, const Expr &b);
template <detail::ExprLike A, detail::ExprLike B, detail::ExprLike C, detail::ExprLike... Rest>
Expr min(const A &a, const B &b, const C &c, const Rest &...rest) {
  if constexpr (std::is_arithmetic_v<A> && std::is_arithmetic_v<B>) {
    return min(a, min(b, c, rest...));
  } else {
    return min(min(a, b), c, rest...);
  }
}

Expr max(const Expr &a, const Expr &b);
Expr max(const Expr &a, int b);
Expr max(int a, const Expr &b);
Expr max(const Expr &a, float b);
Expr max(float a, const Expr &b);
template <detail::ExprLike A, detail::ExprLike B, detail::ExprLike C, detail::ExprLike... Rest>
Expr max(const A &a, const B &b, const C &c, const Rest &...rest) {
  if constexpr (std::is_arithmetic_v<A> && std::is_arithmetic_v<B>) {
    return max(a, max(b, c, rest...));
  } else {
    return max(max(a, b), c, rest...);
  }
}

/// The bounds must convert to the type of `e` without loss.
Expr clamp(const Expr &e, const Expr &low, const Expr &high);
/// Promises that `value` is within the bounds, without checking or enforcing it.
Expr unsafe_promise_clamped(const Expr &value, const Expr &low, const Expr &high);

/// Evaluates both values, which must have one type unless one is a signed integer constant.
Expr select(const Expr &condition, const Expr &if_true, const Expr &if_false);
Expr select(const Expr &condition, const FuncRef &if_true, const FuncRef &if_false);
Tuple select(const Expr &condition, const Tuple &if_true, const Tuple &if_false);
Tuple select(const Tuple &conditions, const Tuple &if_true, const Tuple &if_false);

/// The value after the first condition that holds, or else the last argument.
template <class... Rest>
Expr select(const Expr &c0, const Expr &v0, const Expr &c1, const Expr &v1, const Rest &...rest) {
  return select(c0, v0, select(c1, v1, rest...));
}
template <class... Rest>
Expr select(const Expr &c0, const FuncRef &v0, const Expr &c1, const FuncRef &v1, const Rest &...rest) {
  return select(c0, v0, select(c1, v1, rest...));
}
template <class... Rest>
Tuple select(const Expr &c0, const Tuple &v0, const Expr &c1, const Tuple &v1, const Rest &...rest) {
  return select(c0, v0, select(c1, v1, rest...));
}
template <class... Rest>
Tuple select(const Tuple &c0, const Tuple &v0, const Tuple &c1, const Tuple &v1, const Rest &...rest) {
  return select(c0, v0, select(c1, v1, rest...));
}

/// The value at `index`, or the last one if there is none.
Expr mux(const Expr &index, const std::vector<Expr> &values);
Expr mux(const Expr &index, const std::initializer_list<Expr> &values);
Expr mux(const Expr &index, const std::initializer_list<FuncRef> &values);
Expr mux(const Expr &index, const Tuple &values);
Tuple mux(const Expr &index, const std::vector<Tuple> &values);
Tuple mux(const Expr &index, const std::initializer_list<Tuple> &values);

/// Marks the usual side of a `min`, `max` or `select`, so that loops are split to run it without the test.
Expr likely(const Expr &e);
Expr likely_if_innermost(const Expr &e);

/// Makes all the float arithmetic in `e` plain IEEE: never fused or approximated.
Expr strict_float(const Expr &e);

/// The number of multiprocessors of the GPU that the pipeline runs on.
Expr gpu_sm_count();

} // namespace sylvite
