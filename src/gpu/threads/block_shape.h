// Finds the grid and the block size of a kernel from its loops, before they are fused.
#pragma once

#include "arith/analyzer.h"
#include "gpu/threads/host_maximum.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

inline constexpr int widest_access_bytes = 16;

struct BlockShape {
  std::array<Launch::Axis, 3> blocks;
  /// For each axis, the most threads that any stage uses.
  std::array<Expr, 3> threads = {1, 1, 1};
  /// If so, x is the thread in its warpgroup and y is the warpgroup, and other thread loops are laid over them.
  bool has_warpgroups = false;
  /// The stages with thread loops, and their sizes.
  std::string summary;
};

/// `kernel` is the outermost block loop of the stage called `name`.
BlockShape find_block_shape(const std::string &name, const Stmt &kernel, Analyzer &analyzer, HostMaximum &maximum,
                            Symbols &symbols);

/// The axis of a thread loop: the innermost is 0.
int axis_of(const For &loop);

/// Constant bounds on the extents of a thread loop and of those inside it, by axis. For kernels with warpgroups.
std::array<int, 3> constant_thread_extents(const Stmt &loop, Analyzer &analyzer);

} // namespace sylvite::ir
