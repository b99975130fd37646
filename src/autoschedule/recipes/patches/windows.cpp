#include "autoschedule/recipes/patches/windows.h"

#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

Point own_point(const FuncNode &node) {
  Point point;
  std::ranges::transform(node.func->variables, std::back_inserter(point), &Coordinate::of);
  return point;
}

void keep_in_registers(const Handle &func, const FuncNode &node, const Point &box, const ExprMap<int> &sides) {
  func.store_in("Register");
  for (const StageNode &stage : node.stages) {
    std::vector<Expr> vars = stage.vars();
    std::erase_if(vars, [&](const Expr &own) { return side_of(node, box, own).extent(sides) == 1; });
    unroll_reduction(func.stage(stage.definition->index), stage, func.writer().loops(vars));
  }
}

std::vector<Member> windows_of(const FuncNode &node, const Point &box, const std::vector<Read> &reads,
                               const Spans &spans) {
  ExprMap<Coordinate> values;
  for (size_t d = 0; d < box.size(); d++) {
    values[node.func->variables[d]] = box[d];
  }
  std::vector<Member> windows;
  for (const Read &read : reads) {
    Point at = read.at;
    std::ranges::for_each(at, [&](Coordinate &index) { index = compose(index, values, read.reader->spans); });
    const auto same = std::ranges::find(windows, read.source, &Member::node);
    Point &reach = (same != windows.end() ? *same : windows.emplace_back(read.source, at)).reach;
    for (size_t d = 0; d < at.size(); d++) {
      reach[d] = hull(reach[d], at[d], spans);
    }
  }
  // A gather's reads are few, however large their range.
  const auto is_gathered = [](const Coordinate &side) {
    return is_lookup(side) || !side.offset.is_bounded() || !side.offset.is_fixed;
  };
  std::erase_if(windows, [&](const Member &window) { return std::ranges::any_of(window.reach, is_gathered); });
  return windows;
}

std::vector<std::pair<FuncNode *, double>> loads_of(const StageNode &stage, const Patch &patch) {
  StageNode unrolled = stage;
  const std::vector<Expr> rvars = stage.rvars();
  for (size_t i = 0; i < rvars.size() && !has_small_domain(stage); i++) {
    unrolled.spans[rvars[i]] = i == 0 && unrolls_first_rvar(stage) ? stage.spans.at(rvars[i]) : Span();
  }
  std::ranges::for_each(unrolled.reads, [&](Read &read) { read.reader = &unrolled; });
  std::vector<std::pair<FuncNode *, double>> loads;
  for (const auto &[source, reach] : windows_of(*stage.owner, patch.box, unrolled.reads, patch.spans)) {
    const double reads = points_in(patch.box, patch.sides) * unrolled.domain() *
                         static_cast<double>(std::ranges::count(stage.reads, source, &Read::source));
    loads.emplace_back(source, std::min(points_in(reach, patch.sides), reads) * stage.domain() / unrolled.domain());
  }
  return loads;
}

std::vector<Member> windows_to_stage(Draft &draft, const StageNode &stage, const Patch &patch, const TileShape &shape) {
  constexpr double fewest_taps = 25, least_reuse = 3;
  const FuncNode &node = *stage.owner;
  StageNode named = stage;
  named.reads.clear();
  for (const Expr &read : reads_in(*stage.definition)) {
    named.reads.push_back({&named, &draft.graph.source_of(*node.func, read), draft.graph.point_of(read, stage.spans)});
  }
  std::vector<Member> windows = windows_of(node, patch.box, named.reads, patch.spans);
  const auto loads = loads_of(named, patch);
  std::erase_if(windows, [&](const Member &window) {
    const FuncNode &source = *window.node;
    const auto own = std::ranges::find(loads, window.node, &std::pair<FuncNode *, double>::first);
    double taps = 1;
    std::ranges::for_each(window.reach,
                          [&](const Coordinate &side) { taps *= side.steps.empty() ? 1 : side.extent({}); });
    return !shape.stages_windows || draft.is_cautious || source.state != FuncNode::State::Inlined ||
           source.has_updates() || source.cannot_be_stored ||
           !std::ranges::all_of(window.reach, &Coordinate::is_affine) || taps < fewest_taps || own == loads.end() ||
           own->second * shape.thread_count() < least_reuse * points_in(window.reach, shape.tile);
  });
  return windows;
}

void stage_window(Draft &draft, const FuncNode &reader, const Member &window, const TileShape &shape,
                  const Term &block) {
  const FuncNode &source = *window.node;
  const Handle copy = draft.stored(source).make(name_of(source) + "_tile", "in_each", {draft.defining(reader)});
  copy.compute_at(draft.stored(draft.head), block).store_in("GPUShared");
  // Rows without a margin start where the head's do, so wide accesses can copy them.
  const Coordinate &row = window.reach[source.order[0]];
  const int lanes = row.as_variable().defined()
                        ? std::min(widest_access_bytes / source.narrowest_bytes, shape.tile.at(row.as_variable()))
                        : 1;
  const Terms loops = draft.writer.loops(source.vars());
  if (source.vars() != source.func->variables) {
    copy.call("reorder_storage", loops);
  }
  copy.unroll({spread_over_threads(copy, loops, lanes, shape.thread_count())});
}

} // namespace sylvite::ir
