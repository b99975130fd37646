// The smallest Box around several, each of which counts only under a condition.
#pragma once

#include "arith/analyzer.h"

namespace sylvite::ir {

class ConditionalHull {
public:
  /// A dimension that is not bounded is left to the other Boxes.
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

  static Expr furthest(const std::vector<Part> &parts, size_t d, Expr Interval::*end);

  std::vector<Part> parts_;
};

} // namespace sylvite::ir
