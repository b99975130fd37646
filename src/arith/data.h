// Coordinates and data. Index arithmetic is regrouped freely, which is safe while every partial sum fits its type. Data
// may use all of its type, so its sums wrap, and no term of it crosses a comparison, a division or a Min.
#pragma once

#include "arith/integer.h"

namespace sylvite::ir {

/// A Reinterpret that changes nothing. It makes its operand an atom, and all that is computed from it data.
inline bool is_data_mark(const Expr &e) {
  return e.op() == Op::Reinterpret && e->strict;
}
inline Expr data_mark(const Expr &e) {
  return make_node(Op::Reinterpret, e.type(), {e}, 0, nullptr, true);
}

/// A data mark on arithmetic that may have overflowed. Nothing is known of its value, so a clamp around it stays.
inline bool is_wrap_mark(const Expr &e) {
  return is_data_mark(e) && e->payload != 0;
}
inline Expr wrap_mark(const Expr &e) {
  return make_node(Op::Reinterpret, e.type(), {e}, 1, nullptr, true);
}
Expr without_data_marks(const Expr &e);

/// Whether `e` is int32 or int64 arithmetic, whose true result may not fit.
bool can_overflow(const Expr &e);
/// Whether `e` gives the same result for an operand that wrapped as for the true one, up to its own wrapping.
bool ignores_wrapping(const Expr &e);

/// Constant time.
inline bool is_data(const Expr &e) {
  return e->reads_memory || contains_op(e, Op::Reinterpret);
}

/// Marks the parts of values that are too large to pass for coordinates, and those that may overflow.
class DataMarker {
public:
  /// Variables that are not parameters are taken to be no further from 0.
  static constexpr int64_t largest_coordinate = 1 << 27;

  /// It may have any value of its type, unless `range` has constant ends.
  void add_parameter(const Expr &variable, const Interval &range);
  /// Leaves this condition as it is.
  void keep(const Expr &condition) { done_[condition] = {condition, 1, {0, 1}}; }

  /// An equal value. The indices of Loads, and conditions on coordinates that choose between a usual case and an edge,
  /// are kept.
  Expr mark(const Expr &value) { return measure(value).value; }
  /// The same for a value whose range matters, so that it is marked itself if it may have overflowed.
  Expr mark_operand(const Expr &value) { return measure_operand(value).value; }

private:
  struct Measured {
    Expr value;
    /// A bound on any partial sum of the terms that are not data.
    double magnitude;
    /// Of an integer, before it wraps.
    Range range;
  };

  Measured measure(const Expr &e);
  Measured measure_operand(const Expr &e);
  Measured measure_operation(const Expr &e);
  bool is_parameter_or_constant(const Expr &e) const { return e.op() == Op::Constant || parameters_.contains(e); }

  ExprSet parameters_;
  ExprMap<Measured> done_;
};

} // namespace sylvite::ir
