// The smallest Box around several, each of which counts only under a condition.
#pragma once

#include "arith/analyzer.h"

namespace sylvite::ir {

class ConditionalHull {
public:
  void add(const Expr &condition, const Box &box, Analyzer &analyzer);

  bool is_empty() const { return parts_.empty(); }
  /// Whether any of them counts.
  Expr condition() const;
  /// Where none counts, it is one of them.
  Box box(Analyzer &analyzer) const;

private:
  struct Part {
    Expr condition;
    Box box;
  };

  std::vector<Part> parts_;
};

} // namespace sylvite::ir
