// Leaves out the iterations of an update's loops in which its limits (reduction_limits.h) hold nowhere. Tiles keep
// their places, so the mask stays, marked as likely: partitioning then takes it out of all steps but those on the
// boundary. It also leaves out those whose values nothing uses (live_regions.h).
#pragma once

#include "lower/nest/fixed_values.h"
#include "lower/nest/nest.h"

namespace sylvite::ir {

/// One loop of a Nest while its body is built.
class LoopNarrower {
public:
  /// `site` is the body of the loop at `position`, whose variable the Analyzer knows. This adds to its `runs`, and
  /// gives variables to the limits' values that are fixed in it, known for as long as `scopes` lives.
  LoopNarrower(Program &program, const std::vector<Storage> &storage, FixedValues &values, Analyzer &analyzer,
               Nest &nest, size_t position, Site &site, ScopeStack &scopes);

  /// `inner` under the new variables, skipped where it would do nothing.
  Stmt body(Stmt inner);
  /// `whole` over only the iterations that are needed. Call it after `body`.
  Stmt loop(For whole);

private:
  /// The iterations from `first` to just before `end`.
  struct Span {
    Expr first, end;
  };

  bool may_narrow() const;
  /// Whether a ring could not do without some iterations. It can if it starts afresh with a loop that has no gaps.
  bool disturbs_ring(bool is_contiguous) const;
  void fix(LoopLimit &limit, ScopeStack &scopes);
  /// For a value that differs from row to row of a tile, that of the row which it limits least. It may be undefined.
  Expr loosest_in_tile(const LimitInequality::Term &term, ExprMap<Interval> ranges);
  /// The least that the limit's excess is in this iteration, for all the threads or lanes that must go the same way.
  /// Undefined if that is not known.
  Expr least_excess(const LoopLimit &limit, bool threads_agree);
  /// Narrows `span` to where excess <= 0, unless `is_exact` is false. False if it cannot be solved.
  bool solve(const Expr &excess, const Expr &is_exact, Span &span);
  Span span(bool threads_agree);
  Expr guard(bool threads_agree);

  Program &program_;
  const std::vector<Storage> &storage_;
  FixedValues &values_;
  Analyzer &analyzer_;
  Nest &nest_;
  size_t position_;
  Site &site_;
  /// The limits that the loop's range follows, and those that its body tests.
  std::vector<const LoopLimit *> in_range_, in_guard_;
  /// The iterations whose values are used, and those of them that the limits leave.
  Span live_, span_;
};

/// The Nest's limits, as it starts.
std::vector<LoopLimit> find_loop_limits(const Function &function, const Stage &stage, Analyzer &analyzer);

/// Marks as likely those conditions in `definition`, the Nest's stage, that have narrowed a loop.
void mark_masks(const Nest &nest, Stage &definition);

} // namespace sylvite::ir
