#include "autoschedule/analysis/scans.h"

#include <algorithm>

#include "lang/schedule/races.h"

namespace sylvite::ir {

std::optional<ScanMember> match_scan(Graph &graph, const Member &member) {
  const FuncNode &node = *member.node;
  const StageNode &stage = node.stages.back();
  Member moving{member.node, {}};
  std::vector<Expr> state;
  for (size_t d = 0; d < member.reach.size(); d++) {
    const Coordinate &side = member.reach[d];
    if (side.steps.empty() && side.is_affine && side.offset.is_fixed) {
      state.push_back(node.func->variables[d]);
    } else {
      moving.reach.push_back(side);
    }
  }
  if (stage.rvars().size() != 1 || stage.vars().size() + 1 != node.order.size() || moving.head_vars().empty()) {
    return std::nullopt;
  }
  // A scan that follows another cannot advance with its consumer.
  if (std::ranges::count_if(node.stages, [](const StageNode &each) { return !each.rvars().empty(); }) > 1) {
    return std::nullopt;
  }
  const Definition &update = *stage.definition;
  const size_t d = std::ranges::mismatch(update.args, node.func->variables).in1 - update.args.begin();
  const Coordinate written = graph.point_of(call_func(nullptr, *node.func, update.args, 0), stage.spans)[d];
  const double slope = written.slope(stage.rvars()[0]);
  double reach = 0;
  for (const Expr &read : self_reads(*node.func, update)) {
    const Coordinate gap = (written + graph.point_of(read, stage.spans)[d] * -1) * slope;
    reach = gap.is_affine && gap.slope(stage.rvars()[0]) == 0 && gap.offset.min >= 0 ? std::max(reach, gap.offset.max)
                                                                                     : infinity;
  }
  constexpr double farthest = 7;
  if (!written.is_affine || std::abs(slope) != 1 || reach < 1 || reach > farthest || member.reach[d].steps.empty()) {
    return std::nullopt;
  }
  return ScanMember{member,    member.reach[d].as_variable(), node.func->variables[d],
                    slope < 0, static_cast<int>(reach),       state};
}

} // namespace sylvite::ir
