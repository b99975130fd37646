// The conditions without which an update changes nothing: those of `where`, and those of a select whose other arm
// leaves the old value as it is. One that compares an RVar with other values can narrow that RVar's loops.
#pragma once

#include "arith/analyzer.h"
#include "lang/program/program.h"

namespace sylvite::ir {

/// coordinates + the sum of the values' multiples <= 0, so long as no sum in the condition wraps.
struct LimitInequality {
  struct Term {
    /// Loaded, or made of arguments. It may be anything that its type can hold.
    Expr value;
    int factor;
  };
  /// An int32 of the stage's variables and small constants.
  Expr coordinates;
  std::vector<Term> terms;
  /// Whether the condition compares one value, as it stands, with coordinates, so that nothing can wrap.
  bool is_plain = false;
};

struct ReductionLimit {
  /// As the stage has it.
  Expr condition;
  /// Where the condition has the other value, the update changes nothing.
  bool holds = true;
  /// All of these are true where the condition has that value.
  std::vector<LimitInequality> inequalities;
  /// Whether the reverse is so too.
  bool is_complete = true;
};

std::vector<ReductionLimit> find_reduction_limits(const Function &function, const Stage &stage, Analyzer &analyzer);

} // namespace sylvite::ir
