// One stage's loops while they are being built.
#pragma once

#include "lower/nest/reduction_limits.h"
#include "lower/nest/stage_loops.h"

namespace sylvite::ir {

/// One inequality of a ReductionLimit, and what the loops so far have made of it.
struct LoopLimit {
  Expr condition;
  bool holds, is_complete;
  LimitInequality inequality;
  /// Defined once its values are fixed. Where `is_exact` holds, the inequality is excess <= 0.
  Expr excess = {}, is_exact = {};
  /// The loop in whose body they were.
  size_t fixed_at = 0;
  /// How many of the outer loops run only where it may hold.
  size_t loops_tested = 0;
};

class Followers;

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
  std::vector<LoopLimit> limits = {};
  /// The Window's.
  Box live = {};
  /// Null if it leads none.
  Followers *followers = nullptr;
};

} // namespace sylvite::ir
