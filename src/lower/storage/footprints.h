// Finds the coordinates that the loop nest really touches in each Array, tails included.
#pragma once

#include <span>

#include "lower/module.h"

namespace sylvite::ir {

struct Footprint {
  /// At the Array's store level, or for an argument, in terms of the arguments alone.
  Box box;
  bool is_used_in_kernel = false;
};

/// By the Array's id. An Array that is never touched has no entry.
std::unordered_map<uint64_t, Footprint> find_footprints(const Module &module);

/// Bounds `interval` over the For and Let statements in `enclosing`, which lists them from the outermost in.
Interval relax(Interval interval, std::span<const Stmt> enclosing, Analyzer &analyzer);

} // namespace sylvite::ir
