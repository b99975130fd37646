// A scan is computed within its consumer's loops: by a tree where it runs along rows or has few others beside it, and
// otherwise by one thread for each column.
#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/analysis/scans.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/recipes.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

/// How many values a thread may carry from step to step.
constexpr double largest_state = 64;

/// Whether it folds a short dimension of a Func that has updates, as the output of a state-space layer does.
bool reads_out_state(const Member &member, const FuncNode &head) {
  const FuncNode &node = *member.node;
  if (node.stages.size() != 2 || !node.is_pointwise() || member.head_vars().size() != head.order.size()) {
    return false;
  }
  const StageNode &stage = node.stages[1];
  return stage.domain() <= largest_state &&
         std::ranges::all_of(stage.rvars(), [&](const Expr &r) { return stage.spans.at(r).is_fixed; }) &&
         std::ranges::any_of(stage.reads, [&](const Read &read) {
           return read.source->state == FuncNode::State::Open && !read.source->is_pointwise() &&
                  read.at.size() > head.order.size();
         });
}

bool scan_by_tree(Draft &draft, const ScanMember &scan, const Terms &others) {
  FuncNode &node = draft.head;
  Writer &writer = draft.writer;
  const Span &span = node.span_of(scan.along);
  const int dimension =
      static_cast<int>(std::ranges::find(node.func->variables, scan.along) - node.func->variables.begin());
  // Large tiles pay where one holds a row, or where the rows are too few to fill the GPU with small ones.
  constexpr double largest_tile = 4096;
  const bool has_small_tiles = (span.extent() > largest_tile || scan.runs_backwards) &&
                               node.points() / span.extent() >= draft.machine.enough_threads() / 128;
  const int points =
      std::clamp(draft.choose("points", span.extent() > 1024 && !scan.runs_backwards ? 8 : 4, {4, 8, 16}), 1, 64);
  const int usual = power_of_two_for(span.extent() / points, warp_size, has_small_tiles ? 128 : 512);
  const int threads = power_of_two_for(draft.choose("threads", usual, {128, 256, 512, 1024}), warp_size, most_threads);
  const Handle head = draft.stored(node);
  // The tree's tiles must start where the head's do.
  Term origin = static_cast<int64_t>(scan.runs_backwards ? span.max : span.min);
  if (node.is_output && !span.is_fixed) {
    origin = writer.prelude().size(*node.func, "output_min", {dimension});
    if (scan.runs_backwards) {
      origin = arithmetic(
          "sub", arithmetic("add", origin, writer.prelude().size(*node.func, "output_extent", {dimension})), 1);
    }
  } else if (!span.is_fixed) {
    if (scan.member.node != &node || scan.runs_backwards || !node.stages[0].reads.empty() ||
        node.func->schedule.dimensions[dimension].extent.defined()) {
      return false;
    }
    head.call("align_bounds", {writer.loop(scan.along), points * threads});
    origin = 0;
  }
  const Term x = writer.loop(scan.along), point = writer.var("point"), thread = writer.var("thread");
  if (scan.runs_backwards) {
    head.call("reverse", {x});
  }
  head.split(x, x, point, points).split(x, x, thread, threads).reorder(Terms{point, thread, x} + others);
  head.unroll({point}).gpu_threads(thread);
  constexpr double few_tiles = 8;
  const bool block_takes_row = node.points() / span.extent() >= draft.machine.gpu.usual_sm_count ||
                               span.extent() <= few_tiles * points * threads;
  const Term block = spread_over_blocks(head, block_takes_row ? others : Terms{x} + others);
  draft.defining(*scan.member.node)
      .call("gpu_scan",
            {head.level(x), threads, points, block_takes_row ? head.level(block) : Term::call("root"), origin});
  draft.describe(concat(name_of(*scan.member.node), " is scanned by a tree of ", threads, " threads, and ",
                        block_takes_row ? "a block takes a row's tiles in turn." : "earlier kernels total the tiles."));
  return true;
}

void scan_by_columns(Draft &draft, const ScanMember &scan, const std::vector<FuncNode *> &readouts,
                     const Terms &others) {
  Writer &writer = draft.writer;
  const Handle head = draft.stored(draft.head), func = draft.defining(*scan.member.node);
  const Term y = writer.loop(scan.along), step = writer.part_of(y, "p");
  const double columns = draft.head.points() / draft.head.span_of(scan.along).extent();
  // Narrow elements are taken a word at a time, as long as that leaves enough threads.
  const Expr dense = draft.head.vars()[0];
  const bool has_one_lane = dense == scan.along || !scan.state.empty();
  const int word =
      has_one_lane ? 1 : std::max(lanes_along(scan.member.node->stages.back(), scan.member.own_var(dense)) / 4, 1);
  const int usual_lanes =
      draft.is_cautious ? 1 : std::min(word, power_of_two_for(16 * columns / draft.machine.enough_threads() / 2, 1, 4));
  const int lanes = has_one_lane ? 1 : std::clamp(draft.choose("lanes", usual_lanes, {1, 2, 4, 8}), 1, 16);
  // The loads of the unrolled steps are in flight together.
  const int usual_steps = columns / lanes < draft.machine.enough_threads() / 2 ? 32 : 8;
  const int steps = power_of_two_for(
      draft.choose("steps",
                   std::min(usual_steps, static_cast<int>(2 * largest_state / points_in(scan.member.reach, {}))),
                   {4, 8, 16, 32, 64}),
      power_of_two_for(scan.reach + 1, 2, 8), 64);
  if (scan.runs_backwards) {
    head.call("reverse", {y});
  }
  head.split(y, y, step, steps).unroll({step});
  std::vector<Axis> axes;
  std::ranges::for_each(others, [&](const Term &loop) { axes.push_back({loop, axes.empty() ? lanes : 1}); });
  const int usual = power_of_two_for(columns / lanes / draft.machine.gpu.usual_sm_count / 8, warp_size, usual_threads);
  const int threads = power_of_two_for(draft.choose("threads", usual, {32, 64, 128, 256}), warp_size, most_threads);
  func.call("store_at", {head, flat_loops(head, axes, threads, {step, y}).thread}).compute_at(head, step);
  // Unless the first step is known, the indices of the fold are constants only in the kernel's dense version.
  if (!draft.is_cautious) {
    (draft.head.span_of(scan.along).is_fixed ? func.store_in("Register") : func)
        .call("fold_storage", {writer.loop(scan.own), power_of_two_for(scan.reach + 1, 2, 8)});
  }
  for (const StageNode &stage : scan.member.node->stages) {
    std::vector<Expr> held = lanes > 1 ? std::vector{scan.member.own_var(dense)} : scan.state;
    std::erase_if(held, [&](const Expr &own) { return std::ranges::count(stage.vars(), own) == 0; });
    if (!held.empty()) {
      func.stage(stage.definition->index)
          .reorder(writer.loops(held) + writer.loops(stage.rvars()))
          .unroll(writer.loops(held));
    }
  }
  for (const FuncNode *readout : readouts) {
    const Handle sum = draft.defining(*readout).compute_at(head, step).store_in("Register");
    sum.update().unroll(writer.loops(readout->stages[1].rvars()));
  }
  draft.describe(concat("a thread takes a column, and advances ", name_of(*scan.member.node), " as it goes."),
                 {{"Read from its state, which is never stored", readouts}});
}

} // namespace

bool scan_in_one_pass(Draft &draft) {
  std::optional<ScanMember> scan;
  std::vector<FuncNode *> readouts;
  Group group(draft.graph, draft.head);
  const bool has_grown = group.grow([&](const Member &member) {
    if (scan) {
      return false;
    }
    if (reads_out_state(member, draft.head)) {
      readouts.push_back(member.node);
      return true;
    }
    scan = match_scan(draft.graph, member);
    const bool suits = scan && member.node->order.size() == draft.head.order.size() + scan->state.size() &&
                       points_in(member.reach, {}) <= largest_state;
    scan = suits ? scan : std::nullopt;
    return suits;
  });
  if (!has_grown || !scan || (scan->state.empty() && !readouts.empty())) {
    return false;
  }
  draft.adopt(group);
  draft.root();
  draft.check = Draft::Check::Lowering;
  std::vector<Expr> others = draft.head.vars();
  const bool is_along_rows = others[0] == scan->along;
  std::erase(others, scan->along);
  const double columns = draft.head.points() / draft.head.span_of(scan->along).extent();
  constexpr double shortest = 32, enough_columns = 2048;
  const bool suits_tree = scan->reach == 1 && scan->state.empty() && !draft.is_cautious &&
                          draft.head.span_of(scan->along).extent() >= shortest &&
                          (is_along_rows || columns < enough_columns);
  if (!suits_tree || !scan_by_tree(draft, *scan, draft.writer.loops(others))) {
    scan_by_columns(draft, *scan, readouts, draft.writer.loops(others));
  }
  return true;
}

} // namespace sylvite::ir
