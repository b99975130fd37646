// Finds when a Func is not needed, because only the untaken arms of selects on the pipeline's parameters read it.
#pragma once

#include "lower/nest/call_graph.h"

namespace sylvite::ir {

/// For each Function, a condition on the arguments under which its values can reach an output.
std::vector<Expr> find_needs(const Program &program, const CallGraph &graph);

} // namespace sylvite::ir
