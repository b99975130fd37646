// The last resort on the GPU, a kernel for each stage, and the histograms that are spared it.
#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/recipes.h"
#include "gpu/layout/merge_accesses.h"
#include "ir/traverse.h"
#include "lang/schedule/associativity.h"
#include "lang/schedule/gpu_sizes.h"
#include "lang/schedule/races.h"

namespace sylvite::ir {

namespace {

/// A flat grid counts its threads in 32 bits, so leave room for larger calls.
constexpr double most_flat_iterations = 1 << 27;

bool can_be_atomic(const StageNode &stage) {
  const FuncContents &func = *stage.owner->func;
  return func.types.size() == 1 && !func.types[0].is_bool() && is_fold(stage) &&
         find_fold(func, *stage.definition)->is_commutative;
}

void launch_stage(Draft &draft, const Handle &handle, const StageNode &stage) {
  const FuncNode &node = *stage.owner;
  std::vector<Expr> parallel = stage.vars(), serial;
  const std::set<std::string> &ordered = ordered_rvars(*node.func, *stage.definition);
  for (const Expr &r : stage.rvars()) {
    (ordered.contains(r->entity->name) || (draft.is_cautious && !ordered.empty()) ? serial : parallel).push_back(r);
  }
  double in_turn = 1;
  std::ranges::for_each(serial, [&](const Expr &r) { in_turn *= stage.spans.at(r).extent(); });
  constexpr double longest_wait = 64;
  const bool is_atomic = !draft.is_cautious && in_turn > longest_wait &&
                         stage.iterations / in_turn < draft.machine.enough_threads() && can_be_atomic(stage);
  if (is_atomic) {
    handle.call("atomic");
    parallel.insert(parallel.end(), serial.begin(), serial.end());
    serial.clear();
    draft.check = Draft::Check::Lowering;
  }
  // One thread takes the few taps of a scatter, and its few channels, since they share their reads and their index.
  std::vector<Axis> in_thread;
  const int most_taps = draft.choose("taps", 16, {1, 4});
  int taps = 1;
  if (!draft.is_cautious && serial.empty() && !stage.rvars().empty() && !node.is_pointwise()) {
    std::vector<Expr> loops = stage.rvars();
    std::ranges::copy(stage.vars(), std::back_inserter(loops));
    for (const Expr &variable : loops) {
      const Span &span = stage.spans.at(variable);
      const int more = is_short(span) ? static_cast<int>(span.extent()) : 1;
      if (more > 1 && taps * more <= most_taps && stage.iterations / (taps * more) >= draft.machine.enough_threads()) {
        in_thread.push_back({draft.writer.loop(variable), more});
        taps *= more;
        std::erase(parallel, variable);
      }
    }
  }
  // A warp lies along the rows that are written, or else along those that are read.
  const Point written = draft.graph.point_of(call_func(nullptr, *node.func, stage.definition->args, 0), stage.spans);
  const auto density = [&](const Expr &variable) {
    const bool is_long = !is_short(stage.spans.at(variable));
    return is_long && dense_slope(node, written, variable) != 0 ? 2
           : is_long && lanes_along(stage, variable) > 1        ? 1
                                                                : 0;
  };
  if (const auto densest = std::ranges::max_element(parallel, {}, density); densest != parallel.end()) {
    std::rotate(parallel.begin(), densest, densest + 1);
  }
  std::vector<Axis> axes;
  std::ranges::for_each(parallel, [&](const Expr &variable) { axes.push_back({draft.writer.loop(variable)}); });
  axes.insert(axes.end(), in_thread.begin(), in_thread.end());
  const double iterations = stage.iterations / (serial.empty() ? taps : in_turn);
  if (stage.definition->index == 0 && !axes.empty() && iterations >= 4 * draft.machine.enough_threads()) {
    axes[0].patch = std::max(16 / node.bytes, 1);
  }
  if (is_atomic && !axes.empty() && !parallel.empty() && dense_slope(node, written, parallel[0]) == 1) {
    axes[0].patch = whole_lanes(widest_atomic_bytes(node.func->types[0], draft.machine.gpu) / node.bytes,
                                stage.spans.at(parallel[0]));
  }
  Terms steps = draft.writer.loops(serial);
  constexpr double longest_step = 40;
  if (!draft.is_cautious && in_turn > longest_wait && serial.size() == 1 && stage.operations < longest_step) {
    // The loads of the unrolled steps are in flight together, and each finds the last one's result in a register.
    steps.insert(steps.begin(), draft.writer.part_of(steps[0], "p"));
    handle.split(steps[1], steps[1], steps[0], 16).unroll({steps[0]});
  }
  // Threads that each have a long way to go are better spread over many multiprocessors.
  const int threads = power_of_two_for(iterations / draft.machine.gpu.usual_sm_count, warp_size, usual_threads);
  if (iterations > most_flat_iterations || draft.machine.target.has_feature(Target::LargeBuffers)) {
    std::ranges::for_each(axes.begin(), axes.begin() + (axes.empty() ? 0 : 1),
                          [&](Axis &axis) { axis.threads = threads; });
    tile_loops(handle, axes, steps);
  } else {
    flat_loops(handle, axes, threads, steps);
  }
}

} // namespace

bool launch_each_stage(Draft &draft) {
  const Handle head = draft.root();
  for (const StageNode &stage : draft.head.stages) {
    const Definition &definition = *stage.definition;
    const auto is_undefined = [](const Expr &value) { return value.op() == Op::Undefined; };
    if (!definition.is_scheduled && !std::ranges::all_of(definition.values, is_undefined)) {
      launch_stage(draft, head.stage(definition.index), stage);
    }
  }
  draft.describe("a kernel for each stage, with a thread for each iteration that need not wait for another.");
  return true;
}

bool count_in_shared_memory(Draft &draft) {
  FuncNode &node = draft.head;
  const StageNode &stage = node.stages.back();
  if (node.stages.size() != 2 || node.is_pointwise() || !can_be_atomic(stage)) {
    return false;
  }
  Writer &writer = draft.writer;
  // Those of the histogram's dimensions that the update scatters along, and the others.
  Terms bins, planes;
  double bin_count = 1;
  constexpr int usual_bytes = 32 * 1024;
  const int most_bins = std::min(draft.machine.gpu.shared_bytes_per_block() / node.bytes, 46000);
  const Point written = draft.graph.point_of(call_func(nullptr, *node.func, stage.definition->args, 0), stage.spans);
  std::optional<Term> asked_bins;
  for (const int d : node.order) {
    const Expr &variable = node.func->variables[d];
    const bool is_bin = stage.definition->args[d] != variable;
    (is_bin ? bins : planes).push_back(writer.loop(variable));
    const Span touched = written[d].span(stage.spans);
    const bool is_asked_for = node.is_output && node.uses.empty();
    if (is_bin && !node.computed[d].is_fixed && !is_asked_for) {
      return false;
    }
    if (is_bin && !node.computed[d].is_fixed) {
      // The limits keep the product within an int32.
      const Term size = arithmetic("min", draft.size_of(node.region[d]), most_bins + 1);
      asked_bins = asked_bins ? arithmetic("mul", arithmetic("min", *asked_bins, most_bins + 1), size) : size;
    }
    bin_count *= !is_bin ? 1 : node.region[d].is_guess ? touched.extent() : node.computed[d].extent();
  }
  constexpr double fewest_counts_of_a_bin = 4;
  const double plane_count = stage.iterations / stage.domain();
  if (bin_count > most_bins || stage.domain() < fewest_counts_of_a_bin * std::max(bin_count, 256.0)) {
    return false;
  }
  // A large histogram leaves room for few blocks, which then need more threads each.
  const int room = static_cast<int>(std::max<double>(bin_count * node.bytes, usual_bytes));
  const int usual_blocks = room > usual_bytes ? std::max(draft.machine.gpu.shared_bytes_per_block() / room, 1) : 8;
  const int usual = power_of_two_for(stage.domain() / 64, 64, std::min(8 * usual_threads / usual_blocks, most_threads));
  const int threads = power_of_two_for(draft.choose("threads", usual, {128, 256, 512}), warp_size, most_threads);
  const int blocks = draft.choose("blocks_per_sm", usual_blocks, {2, 4, 16}) * draft.machine.gpu.usual_sm_count;
  const double most_pieces = stage.domain() / std::max(4 * bin_count, 16.0 * threads);
  const int pieces = static_cast<int>(std::max(std::min(blocks / plane_count, most_pieces), 1.0));
  const std::vector<Expr> rvars = rvars_by_density(stage);
  const int lanes = std::min(lanes_along(stage, rvars[0]), 16);
  const Expr cut = rvar_to_cut(stage, pieces, lanes * threads);

  const Handle head = draft.root();
  launch_stage(draft, head, node.stages[0]);
  const std::optional<Term> fits =
      asked_bins ? std::optional(Term::call("at_most", {*asked_bins, room / node.bytes})) : std::nullopt;
  const Handle update = fits ? head.update().make(name_of(node) + "_if_small", "specialize", {*fits}) : head.update();
  const Term r_piece = writer.rvar("r_piece"), piece = writer.var("piece");
  const int step = cut == rvars[0] ? lanes * threads : 1;
  update.split(writer.loop(cut), r_piece, writer.loop(cut),
               draft.piece_length(stage.spans.at(cut), pieces, step, node));
  const Handle partial = update.make(name_of(node) + "_of_piece", "rfactor", {r_piece, piece});
  // Each bin of each piece is then added to the total by one atomic step.
  update.call("atomic").reorder(bins + Terms{r_piece} + planes);
  spread_over_threads(update, bins, 1, threads);
  const Term block = spread_over_blocks(update, Terms{r_piece} + planes);
  spread_over_threads(partial.compute_at(head, block).store_in("GPUShared"), bins, 1, threads);
  const Handle counting = partial.update().call("atomic");
  const Term turn = spread_over_threads(counting, writer.loops(rvars), lanes, threads),
             together = writer.rvar("r_together");
  if (const int turns = draft.choose("turns", 1, {2, 4}); turns > 1) {
    counting.split(turn, turn, together, turns).unroll({together});
  }
  if (fits) {
    launch_stage(draft, head.update(), stage);
  }
  draft.check = Draft::Check::LoweringWithAnySharedSize;
  draft.describe("each block counts a piece in shared memory, where atomics are quick, and adds that to the totals.");
  return true;
}

} // namespace sylvite::ir
