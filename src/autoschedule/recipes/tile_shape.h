// How many points a thread and a block take along each dimension of a Func.
#pragma once

#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

struct TileShape {
  /// By the head's Vars, of which each has all three.
  ExprMap<int> patch, threads, tile;
  /// Whether threads need not form tiles, as they must to share a Func, an edge or the rows of a transposed source.
  bool may_be_flat = true;
  /// Of a thread; 0 leaves that to the assembler.
  int most_registers = 0;

  int patch_points() const;
  int thread_count() const;
};

/// A thread's patch is as wide as the widest access, and deep along the dimensions in which neighbours share reads.
TileShape choose_tile_shape(Draft &draft);

} // namespace sylvite::ir
