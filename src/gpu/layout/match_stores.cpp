#include "gpu/layout/match_stores.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

GuardedStores match_stores(const Stmt &s) {
  GuardedStores match{boolean(true), {}};
  Stmt body = s;
  while (body.as<If>() != nullptr && !body.as<If>()->else_case.defined()) {
    match.guard = match.guard && body.as<If>()->condition;
    body = Stmt(body.as<If>()->then_case);
  }
  ExprMap<Expr> values;
  while (const auto *let = body.as<Let>()) {
    values[let->variable] = substitute(let->value, values);
    body = Stmt(let->body);
  }
  for (const Stmt &part : body.as<Block>() != nullptr ? body.as<Block>()->stmts : std::vector{body}) {
    const auto *store = part.as<Store>();
    if (store == nullptr || store->value->has_effects) {
      return {match.guard, {}};
    }
    match.stores.push_back({substitute(store->target, values), substitute(store->value, values), store->atomic});
  }
  return match;
}

} // namespace sylvite::ir
