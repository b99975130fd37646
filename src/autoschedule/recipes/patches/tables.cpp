#include "autoschedule/recipes/patches/tables.h"

#include <algorithm>

#include "autoschedule/recipes/gpu_loops.h"

namespace sylvite::ir {

namespace {

bool is_input_of_one_member(const Draft &draft, const Group &group, const FuncNode &node) {
  return node.func != nullptr && node.state == FuncNode::State::Input && node.callers.size() == 1 &&
         !draft.is_cautious && group.has(*node.callers[0]);
}

Handle copy_for_readers(Draft &draft, const FuncNode &node, const char *suffix) {
  return draft.stored(node).make(name_of(node) + suffix, "in_each", handles_of(draft, node.callers));
}

void give_each_point_a_thread(const Handle &stage, const Terms &loops) {
  std::vector<Axis> axes;
  std::ranges::for_each(loops, [&](const Term &loop) { axes.push_back({loop}); });
  flat_loops(stage, axes, usual_threads);
}

} // namespace

void copy_table(Draft &draft, FuncNode &table, const Term &block, int threads) {
  const Handle copy = copy_for_readers(draft, table, "_table");
  copy.compute_at(draft.stored(draft.head), block).store_in("GPUShared");
  spread_over_threads(copy, draft.writer.loops(table.vars()), 1, threads);
  draft.check = Draft::Check::Lowering;
}

bool keep_in_constant_bank(Draft &draft, const Group &group, const Member &source) {
  const FuncNode &node = *source.node;
  constexpr double fewest_entries = 32, most_bytes = 1024, launches = 50;
  const double entries = points_in(source.reach, {});
  if (!is_input_of_one_member(draft, group, node) || entries < fewest_entries || entries * node.bytes > most_bytes ||
      node.reads() < launches * draft.machine.operations_per_stage ||
      !std::ranges::all_of(source.reach, [](const auto &side) {
        return side.steps.empty() && side.is_affine && side.offset.is_fixed;
      })) {
    return false;
  }
  const Handle table = copy_for_readers(draft, node, "_table");
  give_each_point_a_thread(table.compute_root().store_in("Constant"), draft.writer.loops(node.vars()));
  return true;
}

bool repack_weights(Draft &draft, const Group &group, const TileShape &shape, const Member &source) {
  const FuncNode &node = *source.node;
  const Expr x = draft.head.vars()[0];
  const auto along = std::ranges::find(source.reach, x, &Coordinate::as_variable);
  constexpr double least_reuse = 256;
  if (!is_input_of_one_member(draft, group, node) || !node.callers[0]->has_updates() || along == source.reach.end() ||
      along - source.reach.begin() == node.order[0] || shape.threads.at(x) < 4 ||
      !std::ranges::all_of(source.reach, &Coordinate::is_affine) || node.reads() < least_reuse * node.points() ||
      node.reads() < draft.machine.operations_per_stage) {
    return false;
  }
  std::vector<Expr> order = node.vars();
  const Expr first = node.func->variables[along - source.reach.begin()];
  std::ranges::stable_partition(order, [&](const Expr &variable) { return variable == first; });
  const Terms loops = draft.writer.loops(order);
  const Handle copy = copy_for_readers(draft, node, "_repacked");
  copy.compute_root().call("reorder_storage", loops).call("align_storage", {loops[0], 16 / node.narrowest_bytes});
  give_each_point_a_thread(copy, loops);
  return true;
}

} // namespace sylvite::ir
