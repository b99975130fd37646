#include "gpu/threads/evaluate_on_host.h"

#include "gpu/threads/call_checks.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

Stmt with_host_values(Launch launch, Symbols &symbols) {
  const ExprSet varying = kernel_variables(launch);
  std::vector<std::pair<Expr, Expr>> lets;
  ExprMap<Expr> done;
  auto has_candidates = [](const Expr &e) { return contains_op(e, Op::Math) || contains_op(e, Op::Div); };
  auto replace = [&](const Expr &e) {
    const bool is_costly = e->strict && e.type().is_float() && (e.op() == Op::Div || e.op() == Op::Math);
    if (!is_costly || e.type().is_vector() || e->reads_memory || contains_op(e, Op::Call) || e->has_effects ||
        uses_any(e, varying)) {
      return e;
    }
    return lets.emplace_back(symbols.variable("uniform", e.type()), e).first;
  };
  launch.body = map_exprs(launch.body, [&](const Expr &e) { return rewrite(e, has_candidates, replace, &done); });
  Stmt result = std::move(launch);
  for (size_t i = lets.size(); i-- > 0;) {
    result = Let{lets[i].first, lets[i].second, result};
  }
  return result;
}

} // namespace

void evaluate_on_host(Module &module) {
  module.body =
      map_launches(module.body, [&](const Launch &launch) { return with_host_values(launch, module.program.symbols); });
}

} // namespace sylvite::ir
