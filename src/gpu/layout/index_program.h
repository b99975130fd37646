// Evaluates an integer expression quickly for many values of a few variables, so that a pass can ask what it is in each
// of a block's threads and get an exact answer.
#pragma once

#include <optional>
#include <span>

#include "ir/stmt.h"

namespace sylvite::ir {

class IndexProgram {
public:
  /// Nothing if `e` uses any other variable, reads memory, or is more than int32 and boolean arithmetic.
  static std::optional<IndexProgram> compile(const Expr &e, std::span<const Expr> variables);

  /// `values` are those of the variables. A boolean result is 0 or 1.
  int64_t operator()(std::span<const int64_t> values) const;

private:
  struct Instruction {
    Op op;
    /// The constant, or the variable's place.
    int64_t immediate;
    std::array<size_t, 3> operands;
  };
  std::vector<Instruction> instructions_;
  mutable std::vector<int64_t> results_;
};

/// Calls `on_point` for each point of a box from 0, first dimension fastest, until it returns false. Returns whether
/// it got to the end.
template <class OnPoint>
bool for_each_point(std::span<const int64_t> extents, OnPoint on_point) {
  std::vector<int64_t> point(extents.size(), 0);
  while (on_point(std::span<const int64_t>(point))) {
    size_t carry = 0;
    for (; carry < extents.size() && ++point[carry] >= extents[carry]; carry++) {
      point[carry] = 0;
    }
    if (carry == extents.size()) {
      return true;
    }
  }
  return false;
}

} // namespace sylvite::ir
