// compute_with: stages that share their outer loops. A shared loop covers the iterations of all its stages, and each
// stage is guarded to its own.
#pragma once

#include "lower/nest/nest.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// Whether the stage's Func is computed at a loop of its partner, so that it joins only the loops inside that one.
bool joins_midway(const Program &program, StageId id);

/// Checks each compute_with against the stage that it names.
void check_shared_loops(const Program &program);

/// The stages of these Functions in an order to run them in, with those that share loops in one group.
std::vector<std::vector<StageId>> group_stages(const Program &program, const CallGraph &graph,
                                               const std::vector<int> &functions);

/// What shared loops leave to the builder of the loop nest.
struct NestSteps {
  /// Builds one stage's loops from a position inwards.
  Callback<Stmt(Nest &, size_t position, const Site &outer)> build_alone;
  /// Builds the body of the loop at a position: the Funcs that belong there, and then `inner`.
  Callback<Stmt(const std::vector<Nest *> &, size_t position, Site &, Callback<Stmt()> inner)> build_body;
  /// Makes `entry` the Site at which the kernel of the loops from a position inwards starts, and builds `kernel`.
  Callback<Stmt(const std::vector<Nest *> &, size_t position, Site &entry, Callback<Stmt()> kernel)> start_kernel;
};

/// Builds the loops of a group that is computed at `site`.
Stmt build_shared_loops(Program &program, const std::vector<Storage> &storage, const std::vector<Nest *> &group,
                        const Site &site, Analyzer &analyzer, const NestSteps &steps);

} // namespace sylvite::ir
