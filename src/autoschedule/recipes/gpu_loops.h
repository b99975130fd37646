// Arrangements of loops that several recipes use.
#pragma once

#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

inline constexpr int usual_threads = 256;

/// One loop of a stage. A thread takes `patch` neighbouring iterations of it, and a block `threads` times as many.
struct Axis {
  Term loop;
  int patch = 1, threads = 1;
};

/// The loops that a kernel's stage is left with, at which Funcs can be computed.
struct KernelLoops {
  Term block, thread;
};

/// Patches are unrolled. The `serial` loops come next, then the threads and the blocks.
KernelLoops tile_loops(const Handle &stage, const std::vector<Axis> &axes, const Terms &serial = {});
/// The same, but the patches are numbered through all the axes, so that no shape leaves threads idle.
KernelLoops flat_loops(const Handle &stage, const std::vector<Axis> &axes, int threads, const Terms &serial = {});

/// Makes a grid of these loops, innermost first, or of one block if there are none. Returns the innermost.
Term spread_over_blocks(const Handle &stage, const Terms &loops);

/// Shares these loops among a block's threads, each of which takes `lanes` neighbouring iterations of the first at a
/// time. The loops in `inner` stay inside. Returns the loop over a thread's turns.
Term spread_over_threads(const Handle &stage, const Terms &loops, int lanes, int threads, const Terms &inner = {});

struct TreeShape {
  int lanes, threads;
  /// How many turns of a thread are unrolled, so that their loads are in flight together.
  int turns = 1;
};
/// Arranges these RVars for `gpu_reduce`, and returns the one to give it. Any `followers` run online with the update.
Term arrange_tree(const Handle &update, const Terms &rvars, const TreeShape &shape, const Terms &followers);
/// The same, with `gpu_reduce`.
void reduce_over_threads(const Handle &update, const Terms &rvars, const TreeShape &shape, const Terms &followers = {});

/// For a reduction that one thread runs: puts `vars` inside the RVars, and unrolls what it can of both.
void unroll_reduction(const Handle &update, const StageNode &stage, const Terms &vars);
/// Whether that unrolls all of the innermost RVar, in a stage whose domain is not small.
bool unrolls_first_rvar(const StageNode &stage);

} // namespace sylvite::ir
