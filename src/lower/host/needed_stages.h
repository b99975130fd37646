// Finds when a Func is not needed, because it is read only by empty reductions, by specializations that do not
// run, or by the untaken arms of selects on the pipeline's parameters.
#pragma once

#include "lower/nest/call_graph.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// For each Function, a condition on the arguments under which its values can reach an output.
std::vector<Expr> find_needs(const Program &program, const CallGraph &graph);

/// Calls `on_read` on each Load in `e`, with a condition without which its value is thrown away. That is made of the
/// conditions of the selects that `counts` is true of.
void for_each_conditional_read(const Expr &e, Callback<bool(const Expr &select)> counts,
                               Callback<void(const Expr &load, const Expr &condition)> on_read);

/// False for the calls in which the reduction is empty.
Expr has_iterations(const Stage &stage);

/// A stage in a kernel runs even if it is not needed. This keeps it from asking for an input then. `read` is a Load of
/// one, and `site` is where the stage is computed.
Expr read_only_if_needed(const Expr &read, const Expr &need, const Program &program, const Stage &stage,
                         const Site &site);

} // namespace sylvite::ir
