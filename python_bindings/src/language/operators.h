// A function of two Exprs, with the overloads that C++ would choose for an int on either side.
#pragma once

#include "casters.h"

namespace sylvite::python {

class BinaryFunction {
public:
  /// Takes a lambda of two `const auto &`.
  template <class Generic>
  BinaryFunction(Generic function) : of_exprs_(function), int_on_right_(function), int_on_left_(function) {}

  Expr operator()(nb::handle a, nb::handle b) const {
    if (const std::optional<int> right = as_small_int(b)) {
      return int_on_right_(convert<Expr>(a), *right);
    }
    if (const std::optional<int> left = as_small_int(a)) {
      return int_on_left_(*left, convert<Expr>(b));
    }
    const std::vector<Expr> operands = to_exprs({a, b});
    return of_exprs_(operands[0], operands[1]);
  }

private:
  Expr (*of_exprs_)(const Expr &, const Expr &);
  Expr (*int_on_right_)(const Expr &, const int &);
  Expr (*int_on_left_)(const int &, const Expr &);
};

#define SYLVITE_BINARY(expression) BinaryFunction([](const auto &a, const auto &b) -> Expr { return (expression); })

} // namespace sylvite::python
