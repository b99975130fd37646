// One stage's loops while they are being built.
#pragma once

#include "lower/nest/stage_loops.h"

namespace sylvite::ir {

struct Nest {
  int function, stage_index;
  const Stage &stage;
  Placement placement;
  StageLoops loops;
  /// The first of the loops that `gpu_copy` or `tile_matmul` takes over.
  size_t first_requested;
  /// The stage runs only if this holds.
  Expr runs;
  /// Each tail guard, by the number of loops outside it.
  std::vector<std::vector<Expr>> guards = {};
};

} // namespace sylvite::ir
