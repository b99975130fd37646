// Updates that store to several points at once. See Stage::values for the form that they take.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

bool has_scatter(const Expr &e);

/// Replaces the scatters and gathers in a new definition by a point and values for each place in their lists.
void expand_scatter(const FuncContents &func, Definition &definition);

inline bool is_scatter(const FuncContents &func, const Definition &definition) {
  return definition.values.size() > func.types.size();
}

/// The coordinates of each point that one iteration stores to.
std::vector<std::vector<Expr>> stored_points(const FuncContents &func, const Definition &definition);

} // namespace sylvite::ir
