// Finds the RVars of an update along which one iteration can affect another.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// The reads of the Func in one of its own updates.
std::vector<Expr> self_reads(const FuncContents &func, const Definition &definition);

/// The names of the RVars whose order matters: those for which it is not proved that two iterations that touch one
/// point, one of them by storing, have the same value of it.
const std::set<std::string> &ordered_rvars(const FuncContents &func, const Definition &definition);

} // namespace sylvite::ir
