#include "lower/nest/fuse_exponentials.h"

#include <cmath>
#include <numbers>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {

namespace {

/// A scaled centre is rounded by itself, so its product no longer cancels a value's exactly. Below this the error is
/// far less than an operand's rounding. A finite mask such as -1e30 is beyond it.
constexpr double largest_fused_centre = 256;

bool is_masked(const Expr &e) {
  return e.op() == Op::Select && (e[1] == type_min(e.type()) || e[2] == type_min(e.type()));
}

/// `e` as a value and the positive constant that it is multiplied by, which may be under its masks.
std::pair<Expr, double> as_scaled(const Expr &e) {
  if (is_masked(e)) {
    std::vector<Expr> operands = e->operands;
    Expr &arm = operands[e[2] == type_min(e.type()) ? 1 : 2];
    const auto [plain, scale] = as_scaled(arm);
    arm = plain;
    return {with_operands(e, std::move(operands)), scale};
  }
  for (size_t side = 0; side < 2 && e.op() == Op::Mul && !e->strict; side++) {
    if (const double scale = as_float(Analyzer().simplify(e[side])).value_or(0); scale > 0 && std::isfinite(scale)) {
      return {e[1 - side], scale};
    }
  }
  return {e, 1};
}

/// Rounding keeps the order of products with a positive constant, so their maximum can be scaled once.
void scale_after_peak(Program &program, Function &peak) {
  Expr &value = peak.stages[1].values[0];
  const size_t side = value[0] == load(peak.arrays[0], peak.variables) ? 1 : 0;
  const std::pair<Expr, double> scaled_term = as_scaled(value[side]);
  const double scale = scaled_term.second;
  if (scale == 1 || Analyzer().simplify(peak.stages[0].values[0]) != type_min(value.type())) {
    return;
  }
  value = max(value[1 - side], scaled_term.first);
  const auto scaled = [&](const Expr &read) {
    return read.array() == peak.arrays[0] ? strictly(read * float_constant(read.type(), scale)) : read;
  };
  for (Function &reader : program.functions) {
    for (size_t i = 0; i < reader.stages.size() && &reader != &peak; i++) {
      map_definition(reader.stages[i], [&](const Expr &e) { return rewrite(e, Op::Load, scaled); });
    }
  }
}

/// `weight` is exp(value - centre), or that with a rate.
Expr fused(const Expr &weight) {
  const auto [distance, rate] = as_scaled(weight[0]);
  if (distance.op() != Op::Sub || weight.type() != Float(32)) {
    return weight;
  }
  const double factor = rate * (is_math(weight, MathFunction::FastExp) ? std::numbers::log2e : 1);
  const Expr offset = strictly(distance[1] * float_constant(Float(32), -factor));
  const auto [value, scale] = as_scaled(distance[0]);
  const Expr is_small = math(MathFunction::Abs, {offset}) < float_constant(Float(32), largest_fused_centre);
  // Only a large centre takes a branch, and has its exact distances worked out there, in the value's own units.
  const Expr exact = strictly(strictly(value * float_constant(Float(32), scale)) - distance[1]);
  const Expr operand =
      make_node(Op::Branch, Float(32), {is_small, value, strictly(exact * float_constant(Float(32), 1 / scale))});
  const Expr exponent = math(MathFunction::Fma, {operand, float_constant(Float(32), scale * factor),
                                                 select(is_small, offset, constant(Float(32), 0))});
  return math(MathFunction::FastExp2, {exponent});
}

} // namespace

Expr term_of_fused_exponential(const Expr &weight) {
  const bool is_fused = is_math(weight, MathFunction::FastExp2) && is_math(weight[0], MathFunction::Fma) &&
                        weight[0][0].op() == Op::Branch && !as_float(weight[0][0][1]);
  return is_fused ? weight[0][0][1] : Expr();
}

void fuse_exponentials(Module &module) {
  Program &program = module.program;
  for (Function &function : program.functions) {
    if (function.leader < 0 || function.role == Following::Copy || module.target.has_feature(Target::StrictFloat) ||
        program.functions[function.leader].stages[1].schedule.matmul_loops.empty()) {
      continue;
    }
    if (function.role == Following::Peak) {
      scale_after_peak(program, function);
    } else if (function.role == Following::Weights) {
      function.stages[0].values[0] = fused(function.stages[0].values[0]);
    }
  }
}

} // namespace sylvite::ir
