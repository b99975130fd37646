// Evaluates expressions with the estimates in place of the arguments.
#pragma once

#include "autoschedule/analysis/coordinate.h"

namespace sylvite::ir {

/// Arguments that take the place of the estimates, by their Bindings' ids: a buffer's shape, or for a scalar nothing,
/// as its present value counts.
using Examples = std::unordered_map<uint64_t, std::vector<sylvite_dimension_t>>;

class Estimator {
public:
  explicit Estimator(const Examples &examples) : examples_(examples) {}

  /// Pass producers first. Their values may then be used as indices.
  void learn_values(const FuncContents &func);

  /// `spans` has those of the variables.
  Coordinate coordinate(const Expr &index, const Spans &spans);
  /// Of a range whose ends are the same for a whole call.
  Span span(const Expr &min, const Expr &extent);
  /// Of one dimension of an input or an output.
  Span span(const ParameterContents &buffer, int dimension);

  /// Whether an index is bounded only as long as this Func is inlined into it.
  bool bounds_an_index(const FuncContents &func) const { return index_funcs_.contains(&func); }

private:
  class Evaluation;

  Span argument(const ParameterVariable &variable, Type type);
  Span field(const ParameterContents &buffer, int dimension, Field which);
  Span uniform(const Expr &e) { return coordinate(e, {}).span({}); }

  const Examples &examples_;
  std::unordered_map<const FuncContents *, std::vector<Span>> values_;
  /// Those whose values depend on their coordinates other than through data.
  std::unordered_set<const FuncContents *> positional_funcs_, index_funcs_;
  /// Constraints may refer to each other.
  int constraints_open_ = 0;
};

/// The dimension of an input or an output that has a stride of 1.
int dense_dimension(const ParameterContents &buffer);
int dense_dimension(const Buffer<> &buffer);

} // namespace sylvite::ir
