#include "arith/widen.h"

#include "ir/build.h"

namespace sylvite::ir {

Expr Widener::operator()(const Expr &e) {
  if (e.type().bits() == 64) {
    return e;
  }
  if (auto known = done_.find(e); known != done_.end()) {
    return known->second;
  }
  Widener &wide = *this;
  const bool is_logic = e.op() == Op::And || e.op() == Op::Or;
  Expr result;
  if (is_logic || (e.op() >= Op::Add && e.op() <= Op::LessEqual && e[0].type() == Int(32))) {
    result = binary(e.op(), wide(e[0]), wide(e[1]));
  } else if (e.op() == Op::Select && e.type() == Int(32)) {
    result = select(wide(e[0]), wide(e[1]), wide(e[2]));
  } else {
    result = e.type().is_bool() ? e : cast(Int(64, e.type().lanes()), e);
  }
  return done_[e] = result;
}

} // namespace sylvite::ir
