// Spares the host the points of a Func that only untaken arms of selects read. Regions, and so storage, stay whole: an
// untaken arm still loads, and gets whatever is there. Only the loops that compute are narrowed or skipped.
#pragma once

#include "lower/host/needed_stages.h"
#include "lower/nest/conditional_hull.h"
#include "lower/nest/fixed_values.h"
#include "lower/nest/slide_window.h"

namespace sylvite::ir {

/// The part of a Function whose values are used.
struct LiveRegion {
  Expr condition;
  /// Empty if it is all of the region.
  Box box = {};
};

class LiveRegions {
public:
  LiveRegions(Program &program, const CallGraph &graph, const Needs &needs, FixedValues &fixed, Analyzer &analyzer);

  /// For those of the Functions in `computed` that can be spared anything. `recalled` says of the memoized ones when
  /// they need no computing. Conditions that are loaded join the Site's `decisions`.
  std::map<int, LiveRegion> at(Site &site, const std::vector<int> &computed, const std::map<int, Expr> &recalled);

  void narrow(int index, const LiveRegion &live, Site &site, Window &window);

private:
  struct Read {
    Expr load, condition;
  };
  struct Demand {
    ConditionalHull hull;
    bool is_narrowed = false;
  };

  void note_reads(Site &site, StageId stage, const LiveRegion &live, std::map<int, Demand> &demands);
  /// False only if the condition is false all over `ranges`.
  Expr may_hold(Site &site, StageId stage, const Expr &condition, const ExprMap<Interval> &ranges);
  /// Whether it could narrow any. The ranges that result are never empty.
  bool narrow_ranges(const Expr &condition, ExprMap<Interval> &ranges);

  Program &program_;
  const CallGraph &graph_;

  const Needs &needs_;
  FixedValues &fixed_;
  Analyzer &analyzer_;
  /// For each Function, whether all that reads it does so under a condition.
  std::vector<bool> may_spare_;
  /// For each stage, its reads of such Functions.
  std::map<StageId, std::vector<Read>> reads_;
};

} // namespace sylvite::ir
