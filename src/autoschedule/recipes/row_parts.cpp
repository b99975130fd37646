#include "autoschedule/recipes/row_parts.h"

#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "lang/schedule/associativity.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

RowGroup::RowGroup(const Draft &draft, size_t inner_count, int period)
    : outer(draft.head.vars()), count(1.0 / period), period(period), group(draft.graph, draft.head),
      machine_(draft.machine) {
  outer.erase(outer.begin(), outer.begin() + static_cast<ptrdiff_t>(inner_count));
  std::ranges::for_each(outer, [&](const Expr &variable) { count *= draft.head.span_of(variable).extent(); });
}

bool RowGroup::grow() {
  return group.grow([&](const Member &member) { return takes(member); });
}

bool RowGroup::is_one_for_each_row(const Member &member) const {
  Member of_rows = member;
  for (Coordinate &side : of_rows.reach) {
    if (period > 1 && side.uses(outer[0])) {
      side = period_of(side) == period ? Coordinate::of(outer[0]) : Coordinate();
    }
  }
  const std::vector<Expr> vars = of_rows.head_vars();
  return vars.size() == member.reach.size() && member.node->points() * 2 > count &&
         std::ranges::all_of(vars, [&](const Expr &variable) { return std::ranges::count(outer, variable) > 0; });
}

bool RowGroup::takes(const Member &member) {
  FuncNode &node = *member.node;
  if (!node.has_updates()) {
    // It is inlined. Each thread then computes what belongs to the row once.
    const double operations = node.stages[0].operations;
    return is_one_for_each_row(member) || node.is_output ||
           (group.has_room_to_inline() && node.uses.size() <= 4 &&
            node.reads() * operations <= node.points() * (operations + machine_.traffic(node.bytes)));
  }
  if (!is_reduction(node) || !is_one_for_each_row(member)) {
    return false;
  }
  const StageNode &stage = node.stages[1];
  const bool fills_gpu = count >= machine_.gpu.usual_sm_count || stage.domain() <= quick_row;
  // Each thread of a small kernel may as well wait for loads that are far apart.
  const bool is_small = stage.iterations <= machine_.enough_threads();
  // Where points share their loads, and are many, a thread does better with a patch of them.
  const bool shares_loads = stage.iterations > 8 * largest_source(stage) && node.points() >= machine_.enough_threads();
  if (stage.domain() < shortest_row || !fills_gpu || shares_loads || !(reduces_along_rows(stage) || is_small)) {
    return false;
  }
  reductions.push_back(&node);
  return true;
}

Term take_rows(const Handle &stage, const Terms &inner, const Terms &outer, const TreeShape &shape) {
  Writer &writer = stage.writer();
  if (inner.size() + outer.size() > 1) {
    stage.reorder(inner + outer);
  }
  if (!inner.empty()) {
    const Term turn = spread_over_threads(stage, inner, shape.lanes, shape.threads);
    if (shape.turns > 1) {
      stage.split(turn, turn, writer.var("together"), shape.turns).unroll({writer.var("together")});
    }
  }
  const Term block = writer.var("block"), row = writer.var("row");
  stage.fuse_all(outer, block);
  constexpr int least_threads = 128;
  const bool shares_block = shape.threads <= warp_size && !outer.empty();
  if (shares_block) {
    stage.split(block, block, row, least_threads / shape.threads).gpu_threads(row);
  }
  spread_over_blocks(stage, outer.empty() ? Terms() : Terms{block});
  return shares_block ? row : block;
}

void combine_pieces(Draft &draft, const FuncNode &head, const FuncNode &reduction, const Handle &total,
                    const Term &r_piece, int pieces, bool has_dense_columns) {
  Writer &writer = draft.writer;
  const Handle stage = draft.stored(head);
  const Terms points = writer.loops(head.vars());
  const bool keeps_order = !find_fold(*reduction.func, *reduction.stages[1].definition)->is_commutative;
  if (!has_dense_columns || draft.is_cautious || points.size() != 1 || keeps_order) {
    const int tree = power_of_two_for(pieces / 4.0, 4, usual_threads);
    total.compute_at(stage, take_rows(stage, {}, points, {1, tree})).store_in("Register");
    reduce_over_threads(total.update(), {r_piece}, {1, tree});
    return;
  }
  // A tree takes one column at a time. Here neighbouring threads read neighbouring columns, each in some of the pieces.
  constexpr int columns = 16;
  const Term block = writer.var("block"), column = writer.var("column"), slice = writer.var("slice");
  const Term x = writer.loop(reduction.vars()[0]), r_slice = writer.rvar("r_slice");
  stage.split(points[0], block, column, columns).gpu_threads(column).call("gpu_blocks", {block});
  total.update().split(r_piece, r_piece, r_slice, power_of_two_for(pieces / 4.0, 2, 32));
  const Handle slices = total.update().make(name_of(reduction) + "_of_slice", "rfactor", {r_slice, slice});
  const Handle shared = slices.make(name_of(reduction) + "_shared", "in");
  shared.compute_at(stage, block).store_in("GPUShared").gpu_threads(x).gpu_threads(slice);
  slices.compute_at(shared, x).store_in("Register");
  total.compute_at(stage, column).store_in("Register").update().unroll({r_slice});
}

} // namespace sylvite::ir
