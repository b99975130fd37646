// A scatter into few bins: each block counts a piece in shared memory, and adds that to the totals.
#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/recipes.h"
#include "autoschedule/recipes/stages.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

/// Up to this size, a multiprocessor has room for all the blocks that it can run.
constexpr int usual_bytes = 32 * 1024, usual_blocks = 8;
/// The product of two such counts fits an int32.
constexpr int most_bins_ever = 46000;
constexpr double fewest_counts_of_a_bin = 4;

class HistogramKernel {
public:
  explicit HistogramKernel(Draft &draft)
      : draft_(draft), writer_(draft.writer), node_(draft.head), stage_(node_.stages.back()),
        most_bins_(std::min(draft.machine.gpu.shared_bytes_per_block() / node_.bytes, most_bins_ever)) {}

  bool find_bins() {
    const Point written =
        draft_.graph.point_of(call_func(nullptr, *node_.func, stage_.definition->args, 0), stage_.spans);
    for (const int d : node_.order) {
      const Expr &variable = node_.func->variables[d];
      if (stage_.definition->args[d] == variable) {
        planes_.push_back(writer_.loop(variable));
        continue;
      }
      if (!node_.computed[d].is_fixed) {
        if (!node_.is_output || !node_.uses.empty()) {
          return false;
        }
        const Term size = arithmetic("min", draft_.size_of(node_.region[d]), most_bins_ + 1);
        asked_bins_ = asked_bins_ ? arithmetic("mul", arithmetic("min", *asked_bins_, most_bins_ + 1), size) : size;
      } else {
        fixed_bins_ *= node_.computed[d].extent();
      }
      bins_.push_back(writer_.loop(variable));
      bin_count_ *= node_.region[d].is_guess ? written[d].span(stage_.spans).extent() : node_.computed[d].extent();
    }
    // Where whole rows are scattered, a warp must read along one.
    if (const std::vector<Expr> vars = stage_.vars(); !vars.empty() && !reduces_along_rows(stage_)) {
      const Expr dense = *std::ranges::max_element(vars, {}, [&](const Expr &v) { return lanes_along(stage_, v); });
      column_ = writer_.loop(dense);
      columns_ = lanes_along(stage_, dense) > 1 ? power_of_two_for(stage_.spans.at(dense).extent(), 1, warp_size) : 1;
    }
    return bin_count_ * columns_ <= most_bins_ &&
           stage_.domain() >= fewest_counts_of_a_bin * std::max(bin_count_, 256.0);
  }

  void write() {
    const Generation &gpu = draft_.machine.gpu;
    const int room = static_cast<int>(std::max<double>(bin_count_ * columns_ * node_.bytes, usual_bytes));
    const int blocks_per_sm = room > usual_bytes ? std::max(gpu.shared_bytes_per_block() / room, 1) : usual_blocks;
    // Fewer blocks need more threads each.
    const int usual = power_of_two_for(stage_.domain() * columns_ / 64, 64,
                                       std::min(usual_blocks * usual_threads / blocks_per_sm, most_threads));
    const int threads = power_of_two_for(draft_.choose("threads", usual, {128, 256, 512}), warp_size, most_threads);
    const int blocks = draft_.choose("blocks_per_sm", blocks_per_sm, {2, 4, 16}) * gpu.usual_sm_count;
    const double plane_count = stage_.iterations / stage_.domain() / columns_;
    const double most_pieces = stage_.domain() / std::max(4 * bin_count_, 16.0 * threads / columns_);
    const int pieces = static_cast<int>(std::max(std::min(blocks / plane_count, most_pieces), 1.0));
    const std::vector<Expr> rvars = rvars_by_density(stage_);
    const int lanes = columns_ > 1 ? 1 : std::min(lanes_over_pixels(rvars[0]), 16);
    const int step = lanes * threads / columns_;
    const Expr cut = rvar_to_cut(stage_, pieces, step);

    const Handle head = draft_.root();
    launch_stage(draft_, head, node_.stages[0]);
    const int most_asked = static_cast<int>(room / (fixed_bins_ * node_.bytes * columns_));
    const Handle update = asked_bins_ ? head.update().make(name_of(node_) + "_if_small", "specialize",
                                                           {Term::call("at_most", {*asked_bins_, most_asked})})
                                      : head.update();
    const Term r_piece = writer_.rvar("r_piece"), piece = writer_.var("piece");
    update.split(writer_.loop(cut), r_piece, writer_.loop(cut),
                 draft_.piece_length(stage_.spans.at(cut), pieces, cut == rvars[0] ? step : 1, node_));
    const Handle partial = update.make(name_of(node_) + "_of_piece", "rfactor", {r_piece, piece});
    Terms of_total, of_piece;
    if (columns_ > 1) {
      update.split(column_, column_, of_total.emplace_back(writer_.part_of(column_, "i")), columns_);
      of_piece.push_back(column_);
    }
    // Each bin of each piece is then added to the total by one atomic step.
    update.call("atomic").reorder(of_total + bins_ + Terms{r_piece} + planes_);
    spread_over_threads(update, of_total + bins_, 1, threads);
    const Term block = spread_over_blocks(update, Terms{r_piece} + planes_);
    spread_over_threads(partial.compute_at(head, block).store_in("GPUShared"), of_piece + bins_, 1, threads);
    const Handle counting = partial.update().call("atomic");
    const Term turn = spread_over_threads(counting, of_piece + writer_.loops(rvars), lanes, threads);
    if (const int turns = draft_.choose("turns", 1, {2, 4}); turns > 1) {
      const Term together = writer_.rvar("r_together");
      counting.split(turn, turn, together, turns).unroll({together});
    }
    if (asked_bins_) {
      launch_stage(draft_, head.update(), stage_);
    }
    draft_.check = Draft::Check::LoweringWithAnySharedSize;
    draft_.describe(
        "each block counts a piece in shared memory, where atomics are quick, and adds that to the totals.");
  }

private:
  /// Interleaved pixels are read by wide loads too, if their strides are constants.
  int lanes_over_pixels(const Expr &r) const {
    int lanes = lanes_along(stage_, r);
    for (const auto &[reader, source, at] : stage_.reads) {
      if (at.size() > 1 && at[source->order[0]].steps.empty() && at[source->order[1]].slope(r) == 1 &&
          stage_.spans.at(r).is_fixed) {
        lanes = std::max(lanes, whole_lanes(16 / source->narrowest_bytes, stage_.spans.at(r)));
      }
    }
    return lanes;
  }

  Draft &draft_;
  Writer &writer_;
  FuncNode &node_;
  const StageNode &stage_;
  int most_bins_;
  /// The dimensions that the update scatters along, and the others.
  Terms bins_, planes_;
  /// How many bins there are at the estimates, and the parts of that which are constant and which the call gives.
  double bin_count_ = 1, fixed_bins_ = 1;
  std::optional<Term> asked_bins_;
  /// A block takes so many of the planes along this loop.
  Term column_;
  int columns_ = 1;
};

} // namespace

bool count_in_shared_memory(Draft &draft) {
  const FuncNode &node = draft.head;
  if (node.stages.size() != 2 || node.is_pointwise() || !can_be_atomic(node.stages[1])) {
    return false;
  }
  HistogramKernel kernel(draft);
  if (!kernel.find_bins()) {
    return false;
  }
  kernel.write();
  return true;
}

} // namespace sylvite::ir
