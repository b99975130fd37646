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

/// `limit` with another constant below or above a distance, as one comparison; undefined if they are not alike.
Expr joined(const Expr &limit, const Expr &other) {
  if ((limit.op() != Op::Less && limit.op() != Op::LessEqual) || other.op() != limit.op() ||
      limit[0].type() != Int(32)) {
    return {};
  }
  const size_t side = as_int(limit[0]) ? 0 : 1;
  const std::optional<int64_t> own = as_int(limit[side]), others = as_int(other[side]);
  constexpr int64_t longest_side = 1024;
  if (!own || !others || other[0].type() != Int(32) || std::abs(*own - *others) > longest_side) {
    return {};
  }
  const Expr moved = clamp(other[1 - side], -farthest_limit, farthest_limit) + static_cast<int>(*own - *others);
  const Expr nearest = binary(side == 0 ? Op::Min : Op::Max, limit[1 - side], moved);
  return with_operands(limit, side == 0 ? std::vector{limit[0], nearest} : std::vector{nearest, limit[1]});
}

/// A mask inside a mask, such as a causal one in the last step, needs only the nearer limit on each side.
Expr with_one_mask(const Expr &outer) {
  const Expr &inner = outer[1];
  if (inner.op() != Op::Select || inner[2] != outer[2] || !outer.type().is_scalar() || outer[2]->reads_memory) {
    return outer;
  }
  Expr mask = boolean(true), last = outer[0];
  for (const Expr &limit : conjuncts(inner[0])) {
    const Expr both = joined(last, limit);
    last = both.defined() ? both : last;
    mask = both.defined() ? mask : mask && limit;
  }
  return select(last && mask, inner[1], outer[2]);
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
    launch.body = rewrite(launch.body, Op::Select, [](const Expr &mask) { return with_one_mask(mask); });
    return launch;
  });
}

} // namespace sylvite::ir
