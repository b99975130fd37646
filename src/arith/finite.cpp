#include "arith/finite.h"

#include <cmath>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// An upper bound on the absolute value; infinite if there is none, or if it may be NaN.
double greatest_magnitude(const Expr &e, ExprMap<double> &done) {
  if (!e.type().is_float()) {
    return std::ldexp(1.0, e.type().bits());
  }
  if (auto found = done.find(e); found != done.end()) {
    return found->second;
  }
  auto of = [&](size_t index) { return greatest_magnitude(e[index], done); };
  double result = INFINITY;
  if (const std::optional<double> known = as_float(e)) {
    result = std::fabs(*known);
  } else if (e.op() == Op::Add || e.op() == Op::Sub || e.op() == Op::Min || e.op() == Op::Max) {
    result = of(0) + of(1);
  } else if (e.op() == Op::Mul) {
    result = of(0) * of(1);
  } else if (e.op() == Op::Div && as_float(e[1])) {
    result = of(0) / of(1);
  } else if (e.op() == Op::Select) {
    result = of(1) + of(2);
  } else if (e.op() == Op::Cast || e.op() == Op::Likely || is_math(e, MathFunction::Negate) ||
             is_math(e, MathFunction::Abs) || is_math(e, MathFunction::Floor, MathFunction::Trunc)) {
    result = of(0) + 1;
  }
  // Well below the greatest finite value, which leaves room for rounding.
  const double limit = e.type() == Float(16) ? 0x1p15 : 0x1p120;
  return done[e] = result < limit ? result : INFINITY;
}

/// Whether an end of its interval is sure to be infinite or NaN if an end of an operand's is.
bool passes_on_infinity(const Expr &e) {
  return (e.op() >= Op::Add && e.op() <= Op::Mul) || e.op() == Op::Cast || is_math(e, MathFunction::Negate) ||
         is_math(e, MathFunction::Floor, MathFunction::Trunc);
}

Expr is_finite_test(const Expr &value) {
  return math(MathFunction::Abs, {value}) < type_max(value.type());
}

} // namespace

bool is_always_finite(const Expr &e) {
  ExprMap<double> done;
  return std::isfinite(greatest_magnitude(e, done));
}

Expr finite_over(const Expr &value, Callback<Interval(const Expr &)> bound) {
  ExprMap<double> magnitudes;
  auto may_not_be_finite = [&](const Expr &e) { return !std::isfinite(greatest_magnitude(e, magnitudes)); };
  Expr all = boolean(true);
  auto test = [&](const Expr &e) {
    if (may_not_be_finite(e)) {
      const Interval ends = bound(e);
      all = ends.is_bounded() ? all && is_finite_test(ends.min) && is_finite_test(ends.max) : boolean(false);
    }
  };
  test(value);
  visit(value, [&](const Expr &node) {
    if (is_false(all) || !may_not_be_finite(node) || bound(node).is_point()) {
      return false;
    }
    if (node.op() == Op::Load || node.op() == Op::Variable || node.op() == Op::Call) {
      test(node);
      return false;
    }
    for (size_t i = 0; i < node->operands.size() && !passes_on_infinity(node); i++) {
      test(node[i]);
    }
    // The interval of a root leaves out the negative part of its operand's.
    if (is_math(node, MathFunction::Sqrt)) {
      const Expr least = bound(node[0]).min;
      all = least.defined() ? all && is_finite_test(with_operands(node, {least})) : boolean(false);
    }
    return true;
  });
  return all;
}

std::vector<Expr> tested_for_finite(const Expr &condition) {
  std::vector<Expr> values;
  for (const Expr &part : conjuncts(condition)) {
    if (part.op() != Op::Less || !is_math(part[0], MathFunction::Abs) || !part[0].type().is_float() ||
        part != is_finite_test(part[0][0])) {
      return {};
    }
    values.push_back(part[0][0]);
  }
  return values;
}

} // namespace sylvite::ir
