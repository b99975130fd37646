#include "gpu/threads/block_shape.h"

#include <algorithm>
#include <bit>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

bool is_plain_thread_loop(const For *loop) {
  return loop != nullptr && is_thread_loop(loop->kind) && loop->kind != LoopKind::GPUWarpgroup;
}

int thread_depth(const Stmt &s) {
  int depth = 0;
  for_each_child(s, [&](const Stmt &child) { depth = std::max(depth, thread_depth(child)); });
  return depth + (is_plain_thread_loop(s.as<For>()) ? 1 : 0);
}

int constant_extent(const For &loop, Analyzer &analyzer) {
  std::optional<int64_t> bound = analyzer.range(loop.extent).max;
  if (!bound || *bound > most_threads) {
    user_error("The ", loop.kind, " loop ", loop.variable, " has the extent ", loop.extent,
               ", but here it needs a constant bound of at most ", most_threads, ". Split it by a constant.");
  }
  return static_cast<int>(std::max<int64_t>(*bound, 1));
}

/// No row of lanes may straddle two warps.
int row_of_lanes(int lanes) {
  return lanes < warp_size ? static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes)))
                           : (lanes + warp_size - 1) / warp_size * warp_size;
}

class ShapeFinder {
public:
  ShapeFinder(Analyzer &analyzer, HostMaximum &maximum, bool has_warpgroups) : analyzer_(analyzer), maximum_(maximum) {
    shape.has_warpgroups = has_warpgroups;
    shape.threads[0] = has_warpgroups ? warpgroup_size : 1;
  }

  void walk(const Stmt &s, bool in_threads, bool in_warpgroup) {
    const auto *loop = s.as<For>();
    if (loop != nullptr) {
      measure(s, in_threads, in_warpgroup);
      in_threads = in_threads || is_plain_thread_loop(loop);
      in_warpgroup = in_warpgroup || loop->kind == LoopKind::GPUWarpgroup;
    }
    Analyzer::Scope known = analyzer_.enter(s);
    enclosing_.push_back(s);
    for_each_child(s, [&](const Stmt &child) { walk(child, in_threads, in_warpgroup); });
    enclosing_.pop_back();
  }

  BlockShape shape;
  std::vector<Launch::Axis> block_loops;
  std::vector<std::string> thread_loops;

private:
  void measure(const Stmt &s, bool in_threads, bool in_warpgroup) {
    const For &loop = *s.as<For>();
    if (loop.kind == LoopKind::Parallel) {
      user_error("The parallel loop ", loop.variable, " is inside a GPU kernel. Use gpu_threads or a serial loop.");
    }
    if (loop.kind == LoopKind::GPUBlock) {
      block_loops.push_back({loop.variable, loop.extent});
    }
    if (!is_thread_loop(loop.kind)) {
      return;
    }
    thread_loops.push_back(concat(loop.variable, " < ", loop.extent));
    if (loop.kind == LoopKind::GPULane && axis_of(loop) > 0) {
      user_error("The gpu_lane loop ", loop.variable, " has another thread loop inside it. Reorder it inwards.");
    }
    if (loop.kind == LoopKind::GPUWarpgroup) {
      if (in_threads || in_warpgroup) {
        user_error("The gpu_warpgroup loop ", loop.variable, " is inside another thread or warpgroup loop. Reorder it ",
                   "outside the thread loops, and fuse two warpgroup loops into one.");
      }
      grow(1, constant_extent(loop, analyzer_));
    } else if (axis_of(loop) > 2) {
      user_error("The thread loop ", loop.variable, " has three more inside it, and a block has three axes. Fuse two.");
    } else if (!shape.has_warpgroups) {
      std::optional<int64_t> bound = analyzer_.range(loop.extent).max;
      bool is_known = bound && (*bound <= most_threads || as_int(loop.extent));
      grow(axis_of(loop), is_known ? constant(Int(32), *bound) : maximum_.over(loop.extent, enclosing_));
    } else if (!in_threads) {
      auto [x, y, z] = constant_thread_extents(s, analyzer_);
      if (in_warpgroup && x * y * z > warpgroup_size) {
        user_error("The thread loops from ", loop.variable, " in have ", x * y * z, " threads, but they are inside a ",
                   "warpgroup, which has ", warpgroup_size, ". Split them further.");
      }
      grow(1, (x * y * z + warpgroup_size - 1) / warpgroup_size);
    }
  }

  /// The extents are the host's, so they must not lean on what is known inside the kernel.
  void grow(int axis, const Expr &extent) {
    shape.threads[axis] = Analyzer().simplify(max(shape.threads[axis], extent));
  }

  Analyzer &analyzer_;
  HostMaximum &maximum_;
  std::vector<Stmt> enclosing_;
};

} // namespace

int axis_of(const For &loop) {
  return thread_depth(loop.body);
}

std::array<int, 3> constant_thread_extents(const Stmt &loop, Analyzer &analyzer) {
  std::array<int, 3> extents = {1, 1, 1};
  visit(loop, [&](const Stmt &s) {
    if (const auto *inner = s.as<For>(); is_plain_thread_loop(inner)) {
      int &extent = extents.at(axis_of(*inner));
      extent = std::max(extent, constant_extent(*inner, analyzer));
    }
    return true;
  });
  extents[0] = contains(loop, LoopKind::GPULane) ? row_of_lanes(extents[0]) : extents[0];
  return extents;
}

BlockShape find_block_shape(const std::string &name, const Stmt &kernel, Analyzer &analyzer, HostMaximum &maximum,
                            Symbols &symbols) {
  bool has_warpgroups = false;
  bool has_copies = false;
  bool has_lanes = false;
  visit(kernel, [&](const Stmt &s) {
    has_warpgroups = has_warpgroups || (s.as<For>() != nullptr && s.as<For>()->kind == LoopKind::GPUWarpgroup);
    has_lanes = has_lanes || (s.as<For>() != nullptr && s.as<For>()->kind == LoopKind::GPULane);
    has_copies = has_copies || (s.as<Produce>() != nullptr && s.as<Produce>()->copy.requested);
    return true;
  });
  ShapeFinder finder(analyzer, maximum, has_warpgroups);
  finder.walk(kernel, false, false);
  BlockShape shape = std::move(finder.shape);
  if (finder.thread_loops.empty() && has_copies) {
    shape.threads[0] = warpgroup_size;
  }
  if (std::optional<int64_t> row = as_int(shape.threads[0]); row && has_lanes && *row <= most_threads) {
    shape.threads[0] = row_of_lanes(static_cast<int>(*row));
  }
  if (finder.block_loops.size() > 3) {
    user_error(name, " has ", finder.block_loops.size(), " gpu_block loops, and a grid has three axes. Fuse two.");
  }
  for (size_t axis = 0; axis < 3; axis++) {
    size_t count = finder.block_loops.size();
    shape.blocks[axis] = axis < count ? finder.block_loops[count - 1 - axis]
                                      : Launch::Axis{symbols.variable(concat("block.", "xyz"[axis])), 1};
  }
  shape.summary = concat("The thread loops are ", join(finder.thread_loops), '.');
  Expr count = cast(Int(64), shape.threads[0]) * cast(Int(64), shape.threads[1]) * cast(Int(64), shape.threads[2]);
  if (std::optional<int64_t> threads = as_int(analyzer.simplify(count)); threads && *threads > most_threads) {
    user_error("The kernel of ", name, " needs a block of ", *threads, " threads (", join(shape.threads, " x "),
               "), but the limit is ", most_threads, ". ", shape.summary, " Use smaller tiles, or give each thread ",
               "more points.");
  }
  return shape;
}

} // namespace sylvite::ir
