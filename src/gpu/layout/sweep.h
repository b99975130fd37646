// A sweep is a nest of plain loops over the points of a distributed Array, shared out so that each thread visits the
// points that it holds: a loop's variable becomes the sum of its digits, and the digits of registers become unrolled
// loops. The loops that do not run along the Array stay as they are, further out.
#pragma once

#include "gpu/layout/distribution.h"
#include "ir/support.h"

namespace sylvite::ir {

/// The threads of a warpgroup loop, before the thread loops are fused.
struct Warpgroups {
  /// `loop` encloses the work. Without one, the work gets a loop of its own over `count` warpgroups.
  Warpgroups(const For *loop, int count, const std::string &name, Symbols &symbols);

  /// Puts the thread loop, and the warpgroup loop if it has its own, around `body`.
  Stmt run(const Stmt &body) const;
  ThreadSpace space() const;
  Analyzer::Scope bind_thread(Analyzer &analyzer) const;

  /// The thread's number in its warpgroup, and the warpgroup's.
  Launch::Axis thread, group;
  bool has_own_loop;
};

struct PlainNest {
  /// Empty unless `s` is loops that no directive has taken, around a body with no loop or stage in it.
  static std::optional<PlainNest> of(const Stmt &s);

  /// Outermost first.
  std::vector<const For *> loops;
  Stmt body;
};

struct Sweep {
  struct Step {
    Digit digit;
    /// For a digit of registers, the unrolled loop over it.
    Launch::Axis loop;
    /// The loops of the nest that it helps to count through.
    std::vector<const For *> serves;
  };

  Warpgroups threads;
  std::vector<const For *> shared_loops = {}, other_loops = {};
  /// The greatest stride first.
  std::vector<Step> steps = {};
  /// Of the variables of the shared loops.
  ExprMap<Expr> values = {};

  /// Tells the Analyzer the ranges of all that `values` uses.
  void bind(Analyzer &analyzer, ScopeStack &known) const;
  /// Whether these loops' variables are within their extents.
  Expr is_inside(const std::vector<const For *> &loops) const;
  /// `body`, inside the unrolled loops of the steps that `matters` picks.
  Stmt over_registers(Stmt body, Callback<bool(const Step &)> matters) const;
  /// True in just one of the threads that agree in the steps that `matters` picks.
  Expr is_first_copy(Callback<bool(const Step &)> matters) const;
  Stmt inside_other_loops(Stmt body) const;
};

/// Shares out `nest` by the Distribution of `anchor`, an access in it. Empty if no loop runs along digits of threads.
std::optional<Sweep> sweep_along(const PlainNest &nest, const Expr &anchor, const Distribution &distribution,
                                 const For *warpgroup_loop, Symbols &symbols, Analyzer &analyzer);

} // namespace sylvite::ir
