// The last resort on the GPU: a kernel for each stage.
#include "autoschedule/recipes/stages.h"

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

} // namespace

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
    const int unrolled = draft.choose("steps", iterations < draft.machine.enough_threads() / 2 ? 32 : 16, {8, 16, 32});
    handle.split(steps[1], steps[1], steps[0], std::clamp(unrolled, 1, 64)).unroll({steps[0]});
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

} // namespace sylvite::ir
