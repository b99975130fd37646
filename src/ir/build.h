// Builds and takes apart expressions. Nothing here converts types: operands must agree, except that an integer
// constant takes the type of the other operand. Nothing here simplifies, but for identities such as x + 0 on integers.
#pragma once

#include <optional>
#include <span>

#include "ir/stmt.h"

namespace sylvite::ir {

/// The value is wrapped or rounded to the type, and broadcast if that is a vector.
Expr constant(Type type, int64_t value);
Expr float_constant(Type type, double value);
Expr boolean(bool value);
Expr string_constant(const std::string &text);
/// The least and greatest values of a type: infinite for floats.
Expr type_min(Type type);
Expr type_max(Type type);

/// The value of an integer or boolean constant, or of a broadcast of one, if it fits.
std::optional<int64_t> as_int(const Expr &e);
std::optional<double> as_float(const Expr &e);
bool is_constant(const Expr &e, int64_t value);
inline bool is_true(const Expr &e) {
  return is_constant(e, 1);
}
inline bool is_false(const Expr &e) {
  return is_constant(e, 0);
}

/// Any of the ops from Add to ShiftRight but Not.
Expr binary(Op op, const Expr &a, const Expr &b);

inline Expr operator+(const Expr &a, const Expr &b) {
  return binary(Op::Add, a, b);
}
inline Expr operator-(const Expr &a, const Expr &b) {
  return binary(Op::Sub, a, b);
}
inline Expr operator*(const Expr &a, const Expr &b) {
  return binary(Op::Mul, a, b);
}
inline Expr operator/(const Expr &a, const Expr &b) {
  return binary(Op::Div, a, b);
}
inline Expr operator%(const Expr &a, const Expr &b) {
  return binary(Op::Mod, a, b);
}
inline Expr operator<(const Expr &a, const Expr &b) {
  return binary(Op::Less, a, b);
}
inline Expr operator<=(const Expr &a, const Expr &b) {
  return binary(Op::LessEqual, a, b);
}
inline Expr operator>(const Expr &a, const Expr &b) {
  return b < a;
}
inline Expr operator>=(const Expr &a, const Expr &b) {
  return b <= a;
}
inline Expr operator&&(const Expr &a, const Expr &b) {
  return binary(Op::And, a, b);
}
inline Expr operator||(const Expr &a, const Expr &b) {
  return binary(Op::Or, a, b);
}
Expr operator!(const Expr &a);
inline Expr equal(const Expr &a, const Expr &b) {
  return binary(Op::Equal, a, b);
}
inline Expr not_equal(const Expr &a, const Expr &b) {
  return binary(Op::NotEqual, a, b);
}
inline Expr min(const Expr &a, const Expr &b) {
  return binary(Op::Min, a, b);
}
inline Expr max(const Expr &a, const Expr &b) {
  return binary(Op::Max, a, b);
}
inline Expr clamp(const Expr &e, const Expr &low, const Expr &high) {
  return max(min(e, high), low);
}
inline Expr ceil_div(const Expr &a, const Expr &b) {
  return (a + b - 1) / b;
}
/// The outer of two counters that were fused. It promises a constant range that a variable divisor would hide.
Expr outer_of_fused(const Expr &fused, const Expr &inner_extent, const Expr &outer_extent);

Expr cast(Type type, const Expr &e);
Expr reinterpret(Type type, const Expr &e);
Expr select(const Expr &condition, const Expr &if_true, const Expr &if_false);
Expr likely(const Expr &e);
Expr math(MathFunction function, std::vector<Expr> operands);
Expr builtin(Builtin which);
/// The same node, as plain IEEE. Its operands stay as they are.
Expr strictly(const Expr &e);

Expr ramp(const Expr &base, const Expr &stride, int lanes);
Expr broadcast(const Expr &e, int lanes);
Expr concat_lanes(std::vector<Expr> parts);
Expr slice_lanes(const Expr &vector, int first, int lanes = 1);

/// Has as many lanes as the indices. An undefined predicate is true.
Expr load(const ArrayRef &array, std::vector<Expr> indices, const Expr &predicate = {}, int alignment = 0);
Expr address(const ArrayRef &array, std::vector<Expr> indices);
/// Of a Load or an Address.
std::span<const Expr> indices_of(const Expr &access);
inline const Expr &predicate_of(const Expr &load) {
  return load->operands.back();
}

/// `access` with other indices.
Expr with_indices(const Expr &access, std::vector<Expr> indices);

/// The same Load, where `condition` holds too.
Expr only_where(const Expr &read, const Expr &condition);

/// Puts `body` under a condition, unless that is `true` or there is no body.
Stmt guarded(const Expr &condition, const Stmt &body);

/// The operands of a tree of Ands, from left to right; none for `true`.
std::vector<Expr> conjuncts(const Expr &condition);

} // namespace sylvite::ir
