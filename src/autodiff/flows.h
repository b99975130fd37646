// The chain rule within one expression: how the adjoint of its value reaches the reads and Params in it.
#pragma once

#include "ir/build.h"

namespace sylvite::ir::autodiff {

/// An adjoint that is `value` where the guard holds and 0 elsewhere. Keeping the two apart means that the arm which a
/// select does not take can be infinite or NaN, and lets a guard on coordinates narrow a loop.
struct Flow {
  Expr guard, value;
};

struct Flows {
  struct Arrival {
    /// A Reference or a Param.
    Expr source;
    Flow flow;
  };
  struct Obstacle {
    /// The gradient of whatever this depends on is unknown.
    Expr operand;
    std::string reason;
  };

  /// Each source once.
  std::vector<Arrival> arrivals;
  std::vector<Obstacle> obstacles;
};

/// The type in which the adjoint of a value is worked out and summed.
inline Type working_type(Type type) {
  return type == Float(64) ? type : Float(32);
}

/// A cast that undoes an earlier widening, where there is one.
Expr converted(Type type, const Expr &e);

/// The value where the guard holds, and otherwise 0.
Expr value_of(const Flow &flow);

/// `seed` is the adjoint of `value`, in its working type.
Flows find_flows(const Expr &value, const Expr &seed);

/// The References and float Params on which `value` depends by more than steps.
std::vector<Expr> smooth_sources(const Expr &value);

} // namespace sylvite::ir::autodiff
