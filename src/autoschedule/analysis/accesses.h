// What a stage's reads and updates say about how its loops are best arranged.
#pragma once

#include <algorithm>

#include "autoschedule/analysis/graph.h"

namespace sylvite::ir {

/// How far a read moves along its source's rows for each step of a variable.
double dense_slope(const FuncNode &source, const Point &at, const Expr &variable);

/// How many neighbouring values of a variable fill the widest access to the arrays that lie along it; 1 if none does.
int lanes_along(const StageNode &stage, const Expr &variable);
/// As many of those as divide the row. Other rows start at any address, where a thread's run would take an access for
/// each element, and a warp's would lie far apart.
int whole_lanes(int lanes, const Span &row);

/// Whether an index follows data, within a range that is the same in every call, as in a lookup table.
inline bool is_lookup(const Coordinate &index) {
  return !index.steps.empty() && index.offset.is_fixed && index.offset.is_bounded() && index.offset.extent() > 1 &&
         std::ranges::all_of(index.steps, [](const auto &step) { return step.slope == 0; });
}
/// Whether a warp's reads of this source would each touch many cache lines, where shared memory has only its banks.
bool is_large_table(const FuncNode &source, const Point &reach);

/// The RVars, and first the one that most of the data lies along.
std::vector<Expr> rvars_by_density(const StageNode &stage);
/// Whether more data lies along an RVar than along any Var.
bool reduces_along_rows(const StageNode &stage);
/// The RVar with the most iterations; of equals, the outermost.
Expr longest_rvar(const StageNode &stage);
/// One that is long enough for these pieces, if the densest can be cut only at multiples of `step`.
Expr rvar_to_cut(const StageNode &stage, int pieces, int step);

/// Whether its iterations can be regrouped and reordered.
bool is_fold(const StageNode &stage);
/// Whether a Func has one update, which folds its RVars into each point.
bool is_reduction(const FuncNode &node);

/// The points of the largest thing that it reads; 0 if it reads nothing.
double largest_source(const StageNode &stage);
/// The open reductions over the same domain that a reduction reads, and the pure Funcs that it reads them through.
struct OnlineFollowers {
  std::vector<FuncNode *> reductions, between;
};
OnlineFollowers followers_of(const FuncNode &reduction);

/// Whether its RVars are few enough, in every call, to be unrolled.
bool has_small_domain(const StageNode &stage);

/// A short dimension, such as a pixel's channels.
inline bool is_short(const Span &span) {
  return span.extent() <= 4 && !span.is_guess;
}

/// The least power of two that is at least `count`, within these limits.
int power_of_two_for(double count, int least, int most);

} // namespace sylvite::ir
