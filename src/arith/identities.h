// The operators whose terms may be regrouped and reordered, and the value that each leaves unchanged.
#pragma once

#include "ir/build.h"

namespace sylvite::ir {

inline Expr identity_of(Op op, Type type) {
  switch (op) {
  case Op::Mul:
    return constant(type, 1);
  case Op::Min:
  case Op::And:
    return type_max(type);
  case Op::Max:
    return type_min(type);
  case Op::BitAnd:
    return constant(type, -1);
  default:
    return constant(type, 0);
  }
}

inline bool is_commutative(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max || op == Op::And || op == Op::Or ||
         op == Op::BitAnd || op == Op::BitOr || op == Op::BitXor;
}

} // namespace sylvite::ir
