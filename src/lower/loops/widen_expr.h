// Turns an expression of one iteration of a loop into the vector of its values in all of them.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

class LaneWidener {
public:
  /// `lane` is the loop's variable.
  LaneWidener(const Expr &lane, int lanes);

  /// The variable differs from lane to lane. `value` reads no memory.
  void bind(const Expr &variable, const Expr &value);
  void unbind(const Expr &variable);

  /// Scalar if all lanes agree, and a Ramp if they are evenly spaced. Lanes that `mask` turns off load nothing and have
  /// no effects. An undefined mask turns off none.
  Expr widen(const Expr &e, const Expr &mask) const;
  /// Broadcasts a scalar.
  Expr as_vector(const Expr &e) const;
  /// The scalar value of each bound variable.
  ExprMap<Expr> values_in_lane(int lane) const;

private:
  Expr widen(const Expr &e, const Expr &mask, ExprMap<Expr> &done) const;
  Expr widen_node(const Expr &e, std::vector<Expr> operands, const Expr &mask) const;
  Expr as_ramp(const Expr &e, const std::vector<Expr> &operands) const;
  Expr lane_by_lane(const Expr &e, const Expr &mask) const;

  int lanes_;
  ExprMap<Expr> values_;
};

/// Combines all lanes with an associative and commutative op, by halves.
Expr reduce_lanes(Op op, const Expr &vector);

} // namespace sylvite::ir
