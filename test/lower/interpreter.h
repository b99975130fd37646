// Runs integer IR directly, so that a pass can be checked against the statement it was given. It throws on an access
// that is out of bounds, reads what was never written, or is less aligned than it claims.
#pragma once

#include <map>
#include <optional>

#include "ir/stmt.h"

namespace sylvite::ir {

class Interpreter {
public:
  using Lanes = std::vector<int64_t>;
  using Elements = std::vector<std::optional<int64_t>>;

  struct Failure {
    int code;
    std::string message;
  };

  void set(const Expr &variable, int64_t value) { variables_[variable] = {value}; }
  /// No element is written yet. Its address is 0.
  void allocate(const ArrayRef &array, const Layout &layout);
  Elements &elements(const ArrayRef &array) { return arrays_.at(array->id).elements; }

  /// A kernel's threads run one after another, so they must not depend on each other.
  void run(const Stmt &s);
  Lanes evaluate(const Expr &e);
  int64_t scalar(const Expr &e) { return evaluate(e).at(0); }

  /// Of the first Assert that failed. Nothing runs after it.
  std::optional<Failure> failure;
  std::vector<int64_t> printed;
  /// How often each op was evaluated, on scalars and on vectors.
  std::map<Op, int> scalar_ops, vector_ops;

private:
  struct Storage {
    Lanes extents, strides;
    Elements elements;
  };

  Lanes evaluate_lanewise(const Expr &e);
  /// Null in the lanes whose predicate is false.
  std::vector<std::optional<int64_t> *> locate(const Expr &access);
  void run_with(const Expr &variable, Lanes value, const Stmt &body);
  void run_launch(const Launch &launch, size_t axis);

  ExprMap<Lanes> variables_;
  std::map<uint64_t, Storage> arrays_;
};

} // namespace sylvite::ir
