// A scan is an update that makes each point along one dimension from the points just before it. One that is stored
// outside the loop it is computed at advances with that loop: each iteration defines the new points, and takes the
// steps that end in them. slide_window.h decides which those are.
#pragma once

#include "lower/nest/call_graph.h"
#include "lower/nest/stage_loops.h"

namespace sylvite::ir {

/// A position is a coordinate times `direction`, so that positions always rise as the scan goes on.
struct Scan {
  size_t dimension;
  int direction;
  /// The step at which the outermost RVar is r writes position r + shift.
  Expr shift;
  /// How far back a step reads.
  int reach;
  /// The position of the first step.
  Expr first_step;

  /// From coordinates to positions, or back.
  Interval flipped(const Interval &in) const { return direction > 0 ? in : Interval{0 - in.max, 0 - in.min}; }
};

/// Empty unless the Function's last update is a scan, and each stage before it keeps to its own point along that
/// dimension.
std::optional<Scan> find_scan(const Program &program, const CallGraph &graph, int index, Analyzer &analyzer);

/// What a scan does in one iteration, in positions.
struct ScanProgress {
  Scan scan;
  /// Whether an earlier iteration has left all that comes before `fresh`.
  Expr resumes;
  /// If not, the scan first catches up from here, a position at a time.
  Expr start;
  Interval fresh;
};

/// Narrows `ranges`, those of each stage's variables, to what this iteration computes.
void narrow_to_progress(const Function &function, const ScanProgress &progress, bool in_kernel,
                        std::vector<ExprMap<Interval>> &ranges, Analyzer &analyzer);

/// All the stages of one iteration. `build_stage` makes one of them over these coordinates of the scan's dimension. The
/// last gets the steps of its outermost RVar too.
Stmt build_scan(const Function &function, const ScanProgress &progress, Symbols &symbols, Analyzer &analyzer,
                Callback<Stmt(int stage, const Interval &coordinates, const Interval &steps)> build_stage);

} // namespace sylvite::ir
