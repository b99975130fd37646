// What `stop_gradient` and `custom_gradient` leave in an expression. Only derivatives look at it, and a snapshot drops
// it.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

/// Named by a Call whose first operand is its value. Pairs follow: an operand, and the derivative with respect to it.
struct GradientMark : Entity {
  GradientMark() : Entity("custom_gradient", id_of_text("a gradient mark")) {}
};

inline bool is_gradient_mark(const Expr &e) {
  return e.op() == Op::Call && dynamic_cast<const GradientMark *>(e->entity.get()) != nullptr;
}

} // namespace sylvite::ir
