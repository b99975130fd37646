// Sliding windows. A Func that is stored outside the loops that it is computed in computes only what earlier iterations
// have not, and is stored modulo the size of its window.
//
// Each iteration checks that the earlier one ran and left no gap, so nothing rests on a proof that a region moves one
// way. The usual cases simplify to a test for the first iteration.
#pragma once

#include "lower/nest/scans.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

struct Window {
  /// What each stage computes, if `runs` holds.
  std::vector<Box> boxes;
  Expr runs;
  /// For each dimension, whether a store past the region could land on a value that is kept.
  std::vector<bool> needs_guard;
  /// For each dimension, what it may be stored modulo; undefined if it may not.
  std::vector<Expr> folds;
  /// Asserts that explicit folds suffice.
  std::vector<Stmt> checks = {};
  /// Whether the Func may be computed for the next iteration of the innermost loop while this one reads it.
  bool may_lead = false;
  /// Set for a scan that advances with the loops. It takes the place of the boxes along the scan's dimension.
  std::optional<ScanProgress> progress = std::nullopt;
  /// For a piece of such a scan: what its outermost RVar runs over.
  Interval steps = {};
  /// The part of the boxes whose values are used, for each dimension in which that is less. It may be empty.
  Box live = {};
};

/// `site` is where the Function is computed.
Window slide_window(const Program &program, const CallGraph &graph, int function, const Site &site,
                    const Site &stored_at, Analyzer &analyzer);

/// The same if the Function is a scan that advances there, and otherwise empty.
std::optional<Window> advance_scan(const Program &program, const CallGraph &graph, int function, const Site &site,
                                   const Site &stored_at, Analyzer &analyzer);

/// Whether every version of every stage stores along this dimension at its own Var.
bool is_pure_dimension(const Function &function, size_t d);

/// `stage` with a guard on each tail that the window asks one for.
Stage with_guarded_tails(const Function &function, Stage stage, const Window &window);

/// The folds that suit two places which compute into one storage.
std::vector<Expr> common_folds(const std::vector<Expr> &a, const std::vector<Expr> &b);

} // namespace sylvite::ir
