// Finds when a Func is not needed, because it is read only by empty reductions, or by the untaken arms of selects on
// the pipeline's parameters.
#pragma once

#include "lower/nest/call_graph.h"

namespace sylvite::ir {

/// For each Function, a condition on the arguments under which its values can reach an output.
std::vector<Expr> find_needs(const Program &program, const CallGraph &graph);

/// False for the calls in which the reduction is empty.
Expr has_iterations(const Stage &stage);

} // namespace sylvite::ir
