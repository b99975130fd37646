// Random expressions, and their values by direct evaluation.
#pragma once

#include <optional>
#include <random>

#include "ir/build.h"

namespace sylvite::ir {

/// What has a value besides the usual.
struct Allowed {
  bool non_finite_floats = false;
  /// As in generated code.
  bool wrapping_data = false;
};

/// The value of each lane, given constants for the variables. Nothing if the result is not defined: an int32 or int64
/// overflows, a promise is broken, a float is not finite, or `fold` has no answer.
std::optional<std::vector<Expr>> evaluate_lanes(const Expr &e, const ExprMap<Expr> &values, Allowed allowed = {});

enum class Mix : uint8_t {
  /// Every number is an int32, and the operations are those of coordinates.
  Indices,
  AllTypes,
  /// All types, and int32s and int64s may be near overflowing.
  HugeIndices,
  /// The same with more int32s, but with nothing that makes a huge number a coordinate or a guard.
  Data,
};

class RandomExprs {
public:
  RandomExprs(unsigned seed, Mix mix);

  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  Type any_type();
  Expr any_constant(Type type);
  Expr any_expr(Type type, int depth);

  /// A variable that expressions may use from now on.
  Expr add_variable(Type type);

private:
  Expr leaf(Type type);
  Expr condition(int lanes, int depth);
  Expr index(Type type, int depth);
  Expr operation(Type type, int depth);
  Expr rare_operation(Type type, int depth);

  std::mt19937 engine_;
  bool indices_only_, huge_indices_, data_only_;
  Symbols symbols_;
  ArrayRef bytes_, words_;
  std::vector<Expr> variables_;
  /// Expressions made so far. Using them again gives the rules something to cancel.
  std::vector<Expr> made_;
};

} // namespace sylvite::ir
