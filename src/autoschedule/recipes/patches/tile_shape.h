// How many points a thread and a block take along each dimension of a Func.
#pragma once

#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

struct TileShape {
  /// By the head's Vars, of which each has all three.
  ExprMap<int> patch, threads, tile;
  /// Whether threads need not form tiles, as they must to share a Func, an edge or the rows of a transposed source.
  bool may_be_flat = true;
  /// Whether a thread may make several neighbouring points at a time of a Func in shared memory.
  bool has_runs = true;
  /// Whether a large stencil's input may be copied there.
  bool stages_windows = true;
  /// Whether it is from `shapes_for_sharing`.
  bool is_for_sharing = false;
  /// Of a thread; 0 leaves that to the assembler.
  int most_registers = 0;

  /// The Var along a warp, and the one along which neighbours share most, which may be undefined.
  Expr along = {}, deep = {};

  int patch_points() const;
  int thread_count() const;
  int tile_points() const { return patch_points() * thread_count(); }
};

/// A thread's patch is as wide as the widest access, and deep along the dimensions in which neighbours share reads.
TileShape choose_tile_shape(Draft &draft);

/// The same patches for blocks that share a stencil's points, the smaller tiles first: wide and square ones, of several
/// depths. Empty if the head is no stencil.
std::vector<TileShape> shapes_for_sharing(const TileShape &usual, const Draft &draft);

} // namespace sylvite::ir
