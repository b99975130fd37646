#include "arith/data.h"

#include <algorithm>
#include <cmath>

#include "arith/context.h"
#include "arith/range.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {
namespace {

double magnitude_of_type(Type type) {
  return std::ldexp(1.0, type.bits());
}

double magnitude_of_constant(const Expr &e, Type type) {
  const std::optional<int64_t> value = as_int(e);
  return value ? std::fabs(static_cast<double>(*value)) : magnitude_of_type(type);
}

/// Whether the simplifier may move terms between the operands of `e`, or out of them. It turns some shifts and masks
/// into divisions.
bool regroups_operands(const Expr &e) {
  const bool is_arithmetic = e.op() >= Op::Add && e.op() <= Op::LessEqual;
  return (is_arithmetic || e.op() == Op::ShiftRight || e.op() == Op::BitAnd) && is_index_type(e[0].type().element_of());
}

bool has_usual_side(const Expr &e) {
  return std::ranges::any_of(e->operands, [](const Expr &operand) { return operand.op() == Op::Likely; });
}

/// Of an operation that `regroups_operands`.
double magnitude_of_result(Op op, double a, double b) {
  switch (op) {
  case Op::Add:
  case Op::Sub:
    return a + b;
  case Op::Mul:
    return a * b;
  case Op::Div:
  case Op::ShiftRight:
    return a;
  case Op::Mod:
    return b;
  default:
    return std::max(a, b);
  }
}

Range range_of_type(Type type) {
  return type.is_int_or_uint() ? Range::of(type) : Range();
}

Range range_of_result(const Expr &e, const std::vector<Range> &operands) {
  const Type type = e.type();
  if (!type.is_int_or_uint() || type.is_bool()) {
    return range_of_type(type);
  }
  switch (e.op()) {
  case Op::Select:
  case Op::Branch:
    return unite(operands[1], operands[2]);
  case Op::Likely:
  case Op::PromiseAtLeast:
  case Op::PromiseAtMost:
    return operands[0];
  case Op::Cast:
    return operands[0].fits(type) ? operands[0] : Range::of(type);
  default:
    break;
  }
  const bool is_binary = e.op() >= Op::Add && e.op() <= Op::ShiftRight && operands.size() == 2;
  const Range exact = is_binary ? range_of_binary(e.op(), operands[0], operands[1], type) : Range();
  return can_overflow(e) ? exact : intersect(exact, Range::of(type));
}

} // namespace

Expr without_data_marks(const Expr &e) {
  return rewrite(e, Op::Reinterpret, [](const Expr &node) { return is_data_mark(node) ? node[0] : node; });
}

bool can_overflow(const Expr &e) {
  const bool may_negate = e.op() == Op::Div && as_int(e[1]).value_or(-1) == -1;
  return ((e.op() >= Op::Add && e.op() <= Op::Mul) || may_negate) && is_index_type(e.type());
}

bool ignores_wrapping(const Expr &e) {
  return e.op() >= Op::Add && e.op() <= Op::Mul;
}

void DataMarker::add_parameter(const Expr &variable, const Interval &range) {
  const Type type = variable.type();
  parameters_.insert(variable);
  done_[variable] = {variable, std::max(magnitude_of_constant(range.min, type), magnitude_of_constant(range.max, type)),
                     intersect(range_of_type(type), Range::between(as_int(range.min).value_or(-unbounded),
                                                                   as_int(range.max).value_or(unbounded)))};
}

DataMarker::Measured DataMarker::measure(const Expr &e) {
  if (e.op() == Op::Constant) {
    return {e, magnitude_of_constant(e, e.type()), as_int(e) ? Range::point(*as_int(e)) : range_of_type(e.type())};
  }
  if (e.op() == Op::Load || is_wrap_mark(e)) {
    return {e, 0, range_of_type(e.type())};
  }
  if (auto found = done_.find(e); found != done_.end()) {
    return found->second;
  }
  if (e->operands.empty()) {
    return {e, largest_coordinate, {-largest_coordinate, largest_coordinate}};
  }
  Measured result = measure_operation(e);
  return done_[e] = std::move(result);
}

DataMarker::Measured DataMarker::measure_operand(const Expr &e) {
  Measured measured = measure(e);
  const Expr &value = measured.value;
  if (can_overflow(value) && is_data(value) && !measured.range.fits(value.type())) {
    return {wrap_mark(value), 0, Range::of(value.type())};
  }
  return measured;
}

DataMarker::Measured DataMarker::measure_operation(const Expr &e) {
  const bool is_plain_test = is_comparison(e) && is_parameter_or_constant(e[0]) && is_parameter_or_constant(e[1]);
  if (is_plain_test || (e.op() == Op::Likely && e.type().is_bool() && !e->reads_memory)) {
    return {e, 1, {0, 1}};
  }
  const bool is_choice = e.op() == Op::Select || e.op() == Op::Branch;
  std::vector<Expr> operands;
  std::vector<double> magnitudes;
  std::vector<Range> ranges;
  for (const Expr &operand : e->operands) {
    const bool is_guard =
        is_choice && operands.empty() && !operand->reads_memory && (e.op() == Op::Branch || has_usual_side(e));
    auto [value, magnitude, range] = is_guard              ? Measured{operand, 1, {0, 1}}
                                     : ignores_wrapping(e) ? measure(operand)
                                                           : measure_operand(operand);
    ranges.push_back(range);
    operands.push_back(std::move(value));
    magnitudes.push_back(magnitude);
  }
  double magnitude = is_data(e) ? 0 : magnitude_of_type(e.type());
  if (regroups_operands(e)) {
    // The spare bit is for the constants that the rules add.
    const double limit = magnitude_of_type(e[0].type()) / 4;
    const bool is_product = e.op() == Op::Mul;
    const bool is_large = (is_product ? magnitudes[0] * magnitudes[1] : magnitudes[0] + magnitudes[1]) > limit;
    const bool is_edge = is_extreme(e) && has_usual_side(e);
    for (size_t side = 0; side < 2 && is_large && !is_edge; side++) {
      // A large constant leaves no room for the other side.
      const bool is_crowded = is_product || e[1 - side].op() == Op::Constant;
      if (e[side].op() != Op::Constant && magnitudes[side] > (is_crowded ? 0 : limit / 2)) {
        operands[side] = data_mark(operands[side]);
        magnitudes[side] = 0;
      }
    }
    magnitude = magnitude_of_result(e.op(), magnitudes[0], magnitudes[1]);
  } else if (is_choice) {
    magnitude = std::max(magnitudes[1], magnitudes[2]);
  } else if (e.op() == Op::Likely || e.op() == Op::PromiseAtLeast || e.op() == Op::PromiseAtMost) {
    magnitude = magnitudes[0];
  } else if (e.op() == Op::Cast && e[0].type().is_int_or_uint()) {
    const double source = is_index_type(e[0].type().element_of()) ? magnitudes[0] : magnitude_of_type(e[0].type());
    magnitude = is_data(e) && !is_index_type(e[0].type().element_of()) ? 0 : source;
  }
  return {with_operands(e, std::move(operands)), magnitude, range_of_result(e, ranges)};
}

} // namespace sylvite::ir
