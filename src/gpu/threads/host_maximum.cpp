#include "gpu/threads/host_maximum.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

Expr HostMaximum::over(const Expr &given, std::span<const Stmt> enclosing) {
  ArrayRef array = symbols_.array("largest", given.type(), Array::Role::Temporary, MemoryType::Stack);
  Expr best = load(array, {});
  // The host cannot read what the kernel loads, so it allows for any value of that.
  auto for_any_data = [&](Expr e) {
    for (size_t i = enclosing.size(); i-- > 0;) {
      const auto *let = enclosing[i].as<Let>();
      e = let != nullptr ? substitute(e, {{let->variable, let->value}}) : e;
    }
    const Expr most = e->reads_memory ? Analyzer().bounds(e, {}).max : e;
    return most.defined() ? most : type_max(e.type());
  };
  auto loads = [](const Stmt &s) { return s.as<Let>() != nullptr && s.as<Let>()->value->reads_memory; };
  const bool has_data = std::ranges::any_of(enclosing, loads);
  const Expr value = has_data ? for_any_data(given) : given;
  Stmt loops = Store{best, max(best, value)};
  for (size_t i = enclosing.size(); i-- > 0;) {
    if (const auto *loop = enclosing[i].as<For>(); loop != nullptr && uses_variable(loops, loop->variable)) {
      loops = For{loop->variable, has_data ? for_any_data(loop->extent) : loop->extent, LoopKind::Serial, loops};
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
