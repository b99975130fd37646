// Spaces out the parts of what a pipeline prints.
#pragma once

#include "ir/expr.h"

namespace sylvite::ir {

/// The parts with spaces between them.
std::vector<Expr> spaced(const std::vector<Expr> &parts);

/// What a failed requirement says.
std::vector<Expr> failure_message(const Expr &condition, const std::vector<Expr> &parts);

} // namespace sylvite::ir
