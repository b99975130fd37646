// Finds when a Func is not needed, because it is read only by empty reductions, by specializations that do not
// run, or by the untaken arms of selects on the pipeline's parameters.
#pragma once

#include "lower/nest/call_graph.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// Conditions on the arguments.
class Needs {
public:
  Needs(const Program &program, const CallGraph &graph);

  /// Without this, no value of the Function reaches an output.
  const Expr &operator[](int function) const { return of_functions_[function]; }
  /// What must hold, beyond the producer's own need, for this stage's reads of it to count.
  Expr of_reads(StageId stage, int producer) const;

private:
  std::vector<Expr> of_functions_;
  /// Each is needed, and has a step.
  std::map<StageId, Expr> of_stages_;
};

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
