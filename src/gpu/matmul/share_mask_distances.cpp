#include "gpu/matmul/share_mask_distances.h"

#include <algorithm>

#include "arith/data.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// No tile lies this far out, so a loaded limit beyond it compares as this does, and its distance cannot overflow.
constexpr int farthest_limit = 1 << 30;

Expr with_one_distance(const Expr &comparison) {
  const auto has_offset = [](const Expr &side) { return side.op() == Op::Add && as_int(side[1]) && !is_data(side); };
  const size_t own = has_offset(comparison[0]) ? 0 : 1;
  const Expr &moved = comparison[own], &other = comparison[1 - own];
  if (moved.type() != Int(32) || !has_offset(moved) || as_int(other)) {
    return comparison;
  }
  const Expr distance = (is_data(other) ? clamp(other, -farthest_limit, farthest_limit) : other) - moved[0];
  return with_operands(comparison, own == 0 ? std::vector{moved[1], distance} : std::vector{distance, moved[1]});
}

} // namespace

void share_mask_distances(Module &module) {
  const auto is_online_product = [](const Function &function) {
    return std::ranges::any_of(function.stages, [](const Stage &stage) {
      return !stage.schedule.matmul_loops.empty() && !stage.schedule.online_loop.empty();
    });
  };
  if (std::ranges::none_of(module.program.functions, is_online_product)) {
    return;
  }
  module.body = map_launches(module.body, [](Launch launch) {
    for (const Op op : {Op::Less, Op::LessEqual}) {
      launch.body = rewrite(launch.body, op, [](const Expr &comparison) { return with_one_distance(comparison); });
    }
    return launch;
  });
}

} // namespace sylvite::ir
