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

  /// The Var along which neighbours share most; it may be undefined.
  Expr deep = {};

  int patch_points() const;
  int thread_count() const;
};

/// A thread's patch is as wide as the widest access, and deep along the dimensions in which neighbours share reads.
TileShape choose_tile_shape(Draft &draft);

/// The same with a much deeper tile, for a block of this many threads. Empty if the head is too small or costly for it.
std::optional<TileShape> enlarged(TileShape shape, const Draft &draft, int threads);

} // namespace sylvite::ir
