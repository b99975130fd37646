// Finds what a statement becomes when its Likely marks come true, and a condition under which they all do.
#pragma once

#include "arith/analyzer.h"
#include "ir/support.h"

namespace sylvite::ir {

/// Variables that a condition may not mention, because it has to hold for all of their values. Innermost last.
class RelaxedVariables {
public:
  enum class Kind : uint8_t {
    Let,
    /// Of a loop that could be partitioned itself.
    LongLoop,
    VectorLanes,
    /// Of any other loop, or a thread id.
    Other,
  };
  struct Variable {
    Expr variable;
    /// May use the variables before it. Unbounded if nothing is known.
    Interval range;
    Kind kind;
  };

  /// Runs `work` with one more variable.
  Stmt with(const Variable &variable, Callback<Stmt()> work);
  Stmt with_let(const Let &let, Callback<Stmt()> work);
  /// Runs `work` with the ranges that a guard such as `thread < 16` leaves.
  Stmt narrowed(const Expr &guard, Callback<Stmt()> work);
  /// Null if `e` uses none.
  const Variable *innermost_in(const Expr &e) const;

private:
  std::vector<Variable> variables_;
  ExprMap<size_t> positions_;
};

/// What is known at the place where a statement may get two versions.
struct Surroundings {
  Analyzer analyzer;
  RelaxedVariables relaxed;
  /// The loop variables and block ids around the place, and the Lets that depend on them.
  ExprSet varying;
  /// The variables of the Partition::Never loops among them.
  ExprSet never;
};

struct UsualCase {
  /// Marks that could not be used are still in it.
  Stmt body;
  /// The body may run wherever each of these is at most 0, and each of `conditions` holds.
  std::vector<Expr> at_most_zero, conditions;
  /// Whether it removes anything that is computed often enough to be worth a second copy of the code.
  bool saves_work = false;
  /// Whether some mark varies only with a loop further in, so that no choice made here can remove it. If so, the
  /// rest of the result is incomplete.
  bool belongs_further_in = false;

  Expr condition() const;
};

/// `loop` is the variable of the loop whose body `s` is, if there is one. Unless `may_defer`, marks that belong further
/// in are merely kept.
UsualCase usual_case(const Stmt &s, const Expr &loop, bool may_defer, Surroundings &surroundings);

/// Whether it is worth splitting the loop's own range, or branching in each of its iterations.
bool is_long_loop(const For &loop);

} // namespace sylvite::ir
