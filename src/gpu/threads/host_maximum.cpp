#include "gpu/threads/host_maximum.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

Expr HostMaximum::over(const Expr &value, std::span<const Stmt> enclosing) {
  ArrayRef array = symbols_.array("largest", value.type(), Array::Role::Temporary, MemoryType::Stack);
  Expr best = load(array, {});
  Stmt loops = Store{best, max(best, value)};
  for (size_t i = enclosing.size(); i-- > 0;) {
    if (const auto *loop = enclosing[i].as<For>(); loop != nullptr && uses_variable(loops, loop->variable)) {
      loops = For{loop->variable, loop->extent, LoopKind::Serial, loops};
    } else if (const auto *let = enclosing[i].as<Let>(); let != nullptr && uses_variable(loops, let->variable)) {
      loops = Let{let->variable, let->value, loops};
    }
  }
  if (loops.kind() == StmtKind::Store) {
    return max(value, 0);
  }
  searches_.push_back({symbols_.variable("largest", value.type()), best, loops});
  return searches_.back().result;
}

Stmt HostMaximum::wrap(Stmt launch) const {
  for (size_t i = searches_.size(); i-- > 0;) {
    const auto &[result, best, loops] = searches_[i];
    Stmt body = block({Store{best, constant(best.type(), 0)}, loops, Let{result, best, launch}});
    launch = Allocate{best.array(), {{}, best.type().bytes()}, body};
  }
  return launch;
}

} // namespace sylvite::ir
