#include "lower/size_budget.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/limits.h"

namespace sylvite::ir {
namespace {

/// In doubles, since the extents of a few nested loops overflow any integer.
struct BodySize {
  /// Outside the loops that are spent later.
  double own = 0;
  /// With those loops expanded, as far as their extents are known.
  double foreseen = 0;
};

BodySize size_of_body(const Stmt &s, Callback<bool(const For &)> is_spent_later) {
  BodySize size{1, 1};
  for_each_child(
      s,
      [&](const Stmt &child) {
        const BodySize inner = size_of_body(child, is_spent_later);
        size = {size.own + inner.own, size.foreseen + inner.foreseen};
      },
      [&](const Expr &e) {
        const auto operations = static_cast<double>(count_operations(e));
        size = {size.own + operations, size.foreseen + operations};
      });
  if (const auto *loop = s.as<For>(); loop != nullptr && is_spent_later(*loop)) {
    return {1, size.foreseen * static_cast<double>(std::max<int64_t>(as_int(loop->extent).value_or(1), 0))};
  }
  return size;
}

} // namespace

int64_t count_operations(const Expr &e) {
  int64_t count = 0;
  visit(e, [&](const Expr &node) {
    count += node->operands.empty() ? 0 : 1;
    return true;
  });
  return count;
}

void SizeBudget::spend_on_loop(const For &loop, int64_t copies, Callback<bool(const For &)> is_spent_later) {
  const BodySize body = size_of_body(loop.body, is_spent_later);
  if (spent_ + body.foreseen * static_cast<double>(copies) > limits::operations) {
    const char *directive = loop.kind == LoopKind::Unrolled ? "unroll" : "vectorize";
    refuse(concat(loop.kind == LoopKind::Unrolled ? "Unrolling" : "Vectorizing", " the loop ",
                  loop.variable->entity->name, " ", std::max(copies, as_int(loop.extent).value_or(0)), " ways"),
           concat("Split it, or a loop inside it, and ", directive, " only the inner piece."));
  }
  spent_ += body.own * static_cast<double>(copies);
}

bool SizeBudget::spend(int64_t operations) {
  spent_ += static_cast<double>(operations);
  return spent_ <= limits::operations;
}

void SizeBudget::refuse(const std::string &action, const std::string &advice) {
  user_error(action, " takes the pipeline past the limit of ", limits::operations, " operations. ", advice);
}

} // namespace sylvite::ir
