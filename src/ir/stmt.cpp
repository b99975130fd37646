#include "ir/stmt.h"

#include "ir/build.h"

namespace sylvite::ir {

Stmt block(std::vector<Stmt> stmts) {
  std::vector<Stmt> flat;
  flat.reserve(stmts.size());
  for (Stmt &s : stmts) {
    if (const auto *nested = s.as<Block>()) {
      flat.insert(flat.end(), nested->stmts.begin(), nested->stmts.end());
    } else if (s.defined()) {
      flat.push_back(std::move(s));
    }
  }
  if (flat.size() <= 1) {
    return flat.empty() ? Stmt() : flat[0];
  }
  return Block{std::move(flat)};
}

Expr element_count(const Layout &layout) {
  // The dimension that is outermost in memory spans all the others, padding included.
  Expr count;
  for (const Layout::Dimension &dimension : layout.dimensions) {
    Expr span = cast(Int(64), dimension.extent) * cast(Int(64), dimension.stride);
    count = count.defined() ? max(count, span) : span;
  }
  return count.defined() ? count : constant(Int(64), 1);
}

} // namespace sylvite::ir
