#include "autoschedule/analysis/roofline.h"

#include "ir/traverse.h"
#include "lang/algorithm/gradient_mark.h"

namespace sylvite::ir {

namespace {

constexpr double division_operations = 8, library_operations = 16, approximation_operations = 4;

double own_operations(const Expr &e) {
  const double width = e.type() == Float(64) ? 2 : 1;
  switch (e.op()) {
  case Op::Constant:
  case Op::Variable:
  case Op::Likely:
  case Op::Reinterpret:
  case Op::PromiseAtLeast:
  case Op::PromiseAtMost:
    return 0;
  case Op::Reference:
    return load_operations;
  case Op::Div:
  case Op::Mod:
    return width * (e[1].op() == Op::Constant ? 2 : division_operations);
  case Op::Math:
    return width * (is_library_math(e)                                                 ? library_operations
                    : is_math(e, MathFunction::Sqrt)                                   ? division_operations
                    : is_math(e, MathFunction::FastSin, MathFunction::FastInverseSqrt) ? approximation_operations
                                                                                       : 1);
  case Op::Call:
    return is_gradient_mark(e) ? 0 : library_operations;
  default:
    return width;
  }
}

/// Each distinct node that is evaluated, once. `enter` is as for `visit`.
void visit_evaluated(const Expr &e, ExprSet &seen, Callback<bool(const Expr &)> enter) {
  visit(e, [&](const Expr &node) {
    if (is_gradient_mark(node)) {
      visit_evaluated(node[0], seen, enter);
      return false;
    }
    return seen.insert(node).second && enter(node);
  });
}

} // namespace

// An H100 runs about ten operations in the time that it moves a byte, and takes three microseconds for the least
// kernel. A CPU's vectors are narrower, and its caches hide more.
Machine::Machine(const Target &target)
    : target(target), is_gpu(target.has_gpu_feature()), gpu(generation_of(target)),
      operations_per_byte(is_gpu ? 10 : 4), operations_per_stage(is_gpu ? 5e5 * gpu.usual_sm_count : 0) {}

double operations_in(const Definition &definition) {
  double count = 0;
  ExprSet seen;
  for_each_part(definition, [&](const Expr &part) {
    visit_evaluated(part, seen, [&](const Expr &node) {
      count += own_operations(node);
      // Plain indices are mostly folded into addresses.
      return node.op() != Op::Reference ||
             std::ranges::any_of(node->operands, [](const Expr &index) { return index->reads_memory; });
    });
  });
  return count;
}

std::vector<Expr> reads_in(const Definition &definition) {
  std::vector<Expr> reads;
  ExprSet seen;
  for_each_part(definition, [&](const Expr &part) {
    visit_evaluated(part, seen, [&](const Expr &node) {
      if (node.op() == Op::Reference) {
        reads.push_back(node);
      }
      return node->reads_memory;
    });
  });
  return reads;
}

} // namespace sylvite::ir
