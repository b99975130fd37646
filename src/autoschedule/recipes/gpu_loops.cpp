#include "autoschedule/recipes/gpu_loops.h"

#include <algorithm>

#include "autoschedule/analysis/accesses.h"

namespace sylvite::ir {

namespace {

/// The most operations of a step that is still worth unrolling.
constexpr double longest_step = 100;

/// A loop that is made from these is an RVar if any of them is.
Term loop_from(Writer &writer, const char *hint, const Terms &loops) {
  return std::ranges::any_of(loops, [&](const Term &loop) { return writer.is_rvar(loop); })
             ? writer.rvar(concat("r_", hint))
             : writer.var(hint);
}

/// Splits off the inner part of each axis that has one.
Terms split_off(const Handle &stage, const std::vector<Axis> &axes, int Axis::*size, const char *suffix) {
  Terms parts;
  for (const Axis &axis : axes) {
    if (axis.*size > 1) {
      stage.split(axis.loop, axis.loop, parts.emplace_back(stage.writer().part_of(axis.loop, suffix)), axis.*size);
    }
  }
  return parts;
}

Terms loops_of(const std::vector<Axis> &axes) {
  Terms loops;
  std::ranges::transform(axes, std::back_inserter(loops), &Axis::loop);
  return loops;
}

} // namespace

Term spread_over_blocks(const Handle &stage, const Terms &loops) {
  Writer &writer = stage.writer();
  Terms grid(loops.begin(), loops.begin() + std::min<ptrdiff_t>(std::ssize(loops), 3));
  if (loops.empty()) {
    const Term outermost = Term::call("outermost");
    stage.split(outermost, outermost, grid.emplace_back(writer.var("block")), 1);
  } else if (loops.size() > 3) {
    const Terms rest(loops.begin() + 2, loops.end());
    stage.fuse_all(rest, grid[2] = loop_from(writer, "plane", rest));
  }
  stage.call("gpu_blocks", grid);
  return grid[0];
}

KernelLoops tile_loops(const Handle &stage, const std::vector<Axis> &axes, const Terms &serial) {
  const Terms patches = split_off(stage, axes, &Axis::patch, "p"),
              threads = split_off(stage, axes, &Axis::threads, "t");
  const Term thread = loop_from(stage.writer(), "thread", threads);
  stage.reorder(patches + serial + threads + loops_of(axes)).unroll(patches).fuse_all(threads, thread);
  if (!threads.empty()) {
    stage.gpu_threads(thread);
  }
  const Term block = spread_over_blocks(stage, loops_of(axes));
  return {block, threads.empty() ? block : thread};
}

KernelLoops flat_loops(const Handle &stage, const std::vector<Axis> &axes, int threads, const Terms &serial) {
  if (axes.empty()) {
    return tile_loops(stage, axes, serial);
  }
  const Terms loops = loops_of(axes), patches = split_off(stage, axes, &Axis::patch, "p");
  const Term block = loop_from(stage.writer(), "block", loops), thread = loop_from(stage.writer(), "thread", loops);
  if (!serial.empty() || axes.size() > 1) {
    stage.reorder(patches + serial + loops);
  }
  stage.unroll(patches).fuse_all(loops, block).split(block, block, thread, threads).gpu_threads(thread);
  return {spread_over_blocks(stage, {block}), thread};
}

Term spread_over_threads(const Handle &stage, const Terms &loops, int lanes, int threads, const Terms &inner) {
  const Term turn = loop_from(stage.writer(), "turn", loops), thread = loop_from(stage.writer(), "thread", loops);
  const Terms lane = split_off(stage, {{loops[0], lanes}}, &Axis::patch, "p");
  stage.reorder(lane + inner + loops).unroll(lane).fuse_all(loops, turn);
  stage.split(turn, turn, thread, threads).reorder({turn, thread}).gpu_threads(thread);
  return turn;
}

Term arrange_tree(const Handle &update, const Terms &rvars, const TreeShape &shape, const Terms &followers) {
  Writer &writer = update.writer();
  const Term turn = writer.rvar("r_turn"), thread = writer.rvar("r_thread"), together = writer.rvar("r_together");
  const Terms lane = split_off(update, {{rvars[0], shape.lanes}}, &Axis::patch, "p");
  if (rvars.size() > 1) {
    update.reorder(lane + rvars);
  }
  update.unroll(lane).fuse_all(rvars, turn).split(turn, turn, thread, shape.threads);
  if (shape.turns > 1) {
    update.split(turn, turn, together, shape.turns).unroll({together});
  }
  if (!followers.empty()) {
    update.call("online", Terms{turn} + followers);
  }
  return thread;
}

void reduce_over_threads(const Handle &update, const Terms &rvars, const TreeShape &shape, const Terms &followers) {
  update.call("gpu_reduce", {arrange_tree(update, rvars, shape, followers)});
}

bool unrolls_first_rvar(const StageNode &stage) {
  constexpr double longest_unrolled = 16;
  const Span &span = stage.spans.at(stage.rvars()[0]);
  return stage.operations < longest_step && span.is_fixed && span.extent() <= longest_unrolled;
}

void unroll_reduction(const Handle &update, const StageNode &stage, const Terms &vars) {
  Writer &writer = update.writer();
  const std::vector<Expr> rvars = stage.rvars();
  if (!vars.empty() && !rvars.empty()) {
    update.reorder(vars + writer.loops(rvars));
  }
  update.unroll(vars);
  if (has_small_domain(stage)) {
    update.unroll(writer.loops(rvars));
  } else if (const Span &span = stage.spans.at(rvars[0]); stage.operations < longest_step) {
    const Term first = writer.loop(rvars[0]);
    // A few channels are one whole step, since a tail tests each of its iterations.
    const int lanes = is_short(span) ? static_cast<int>(span.extent()) : std::clamp(lanes_along(stage, rvars[0]), 4, 8);
    update.unroll(unrolls_first_rvar(stage) ? Terms{first} : split_off(update, {{first, lanes}}, &Axis::patch, "p"));
  }
}

} // namespace sylvite::ir
