// Stage::gpu_reduce: an rfactor over threads, and a Func for each level of the tree that combines their results. The
// levels are ordinary Funcs in registers that read a neighbour's element, so the shuffles and barriers are derived.
#include <algorithm>

#include "lang/schedule/gpu_sizes.h"
#include "lang/schedule/loop_editor.h"
#include "lang/schedule/rfactor.h"

namespace sylvite {

namespace ir {
namespace {

constexpr const char *directive = "gpu_reduce";

class Tree {
public:
  Tree(const sylvite::Stage &stage, const RVar &r, int threads)
      : name_(Access::func(stage)->name), threads_(threads), thread_(concat(r.name(), "$thread")),
        level_(handle_to(*Access::func(stage)), r, Access::definition(stage)->index) {}

  const Var &thread() const { return thread_; }

  std::shared_ptr<FuncContents> build(const Partials &partials) const {
    std::shared_ptr<FuncContents> level = share(partials.func);
    if (partials.source != nullptr) {
      place(*partials.source, MemoryType::Register);
    }
    for (int distance = 1; distance < std::min(threads_, warp_size); distance *= 2) {
      place(*level, MemoryType::Register);
      level = combine_pairs(partials, *level, distance);
    }
    if (threads_ <= warp_size) {
      place(*level, MemoryType::Register);
      return level;
    }
    place(*level, MemoryType::GPUShared);
    std::shared_ptr<FuncContents> total = make_func(name_ + "_block");
    define(*total, level->variables, combine_warps(partials, *level, 0, (threads_ - 1) / warp_size + 1));
    return total;
  }

private:
  static Values read(const FuncContents &level, const Expr &thread) {
    std::vector<Expr> point = level.variables;
    point.back() = thread;
    Values values;
    for (size_t i = 0; i < level.types.size(); i++) {
      values.push_back(call_func(nullptr, level, point, i));
    }
    return values;
  }

  /// A butterfly. A warp's first lane only ever meets later lanes, so its result keeps their order.
  std::shared_ptr<FuncContents> combine_pairs(const Partials &partials, const FuncContents &below, int distance) const {
    const Expr thread = unwrap(thread_);
    const Expr first = thread / warp_size * warp_size, lane = binary(Op::BitXor, thread % warp_size, distance);
    const Expr partner = first + lane;
    const Values own = read(below, thread);
    const bool has_partner = threads_ % (2 * distance) == 0;
    const Expr inside = has_partner ? partner : first + clamp(threads_ - 1 - first, 0, lane);
    Values values = partials.combine(own, read(below, make_node(Op::PromiseAtMost, Int(32), {inside, threads_ - 1})));
    for (size_t i = 0; i < values.size() && !has_partner; i++) {
      values[i] = select(partner < threads_, values[i], own[i]);
    }
    std::shared_ptr<FuncContents> level = make_func(concat(name_, "_of_", 2 * distance));
    define(*level, below.variables, std::move(values));
    return level;
  }

  static Values combine_warps(const Partials &partials, const FuncContents &level, int first, int count) {
    if (count == 1) {
      return read(level, first * warp_size);
    }
    const int half = count / 2;
    const Values earlier = combine_warps(partials, level, first, half);
    return partials.combine(earlier, combine_warps(partials, level, first + half, count - half));
  }

  /// Each level is computed for one point of the Func at a time, so of its loops only the RVars keep their schedule.
  void place(FuncContents &level, MemoryType memory) const {
    for (Definition &definition : level.definitions) {
      StageSchedule schedule;
      schedule.lanes_span_warps = true;
      schedule.online_loop = definition.schedule.online_loop;
      std::ranges::copy_if(definition.schedule.loops, std::back_inserter(schedule.loops), &Loop::is_reduction);
      schedule.loops.push_back({.name = thread_.name(), .kind = LoopKind::GPULane});
      for (const Loop &loop : default_loops(level, definition)) {
        if (!loop.is_reduction && loop.name != thread_.name()) {
          schedule.loops.push_back(loop);
        }
      }
      definition.schedule = std::move(schedule);
      definition.is_scheduled = true;
    }
    handle_to(level).bound(thread_, 0, threads_).compute_at(level_).store_in(memory);
  }

  std::string name_;
  int threads_;
  Var thread_;
  LoopLevel level_;
};

std::optional<int64_t> extent_of(const FuncContents &func, const Definition &definition, const std::string &loop) {
  for (const ReductionVariable &rvar : definition.reduction) {
    auto replaces = [&](const Split &split) {
      return split.outer == loop || split.inner == loop || split.whole == loop;
    };
    if (rvar.variable->entity->name == loop && std::ranges::none_of(definition.schedule.splits, replaces)) {
      return constant_int(rvar.extent);
    }
  }
  return loop_facts(func, definition, definition.schedule.splits).at(loop).extent;
}

/// Refuses what a tree cannot do, and returns its number of threads.
int count_threads(const sylvite::Stage &stage, const RVar &r) {
  const FuncContents &func = *Access::func(stage);
  const Definition &definition = *Access::definition(stage);
  LoopEditor loops(stage, directive);
  if (!loops.loop(r).is_reduction) {
    loops.refuse("the loop ", r.name(), " does not come from an RVar.");
  }
  if (definition.args != func.variables) {
    loops.refuse("this update does not store at the pure Vars of ", func.name,
                 ", so its iterations may update different points. Use atomic() and gpu_threads.");
  }
  for (const Loop &loop : definition.schedule.loops) {
    if (loop.is_reduction && loop.name != r.name() && loop.kind != LoopKind::Serial &&
        loop.kind != LoopKind::Unrolled) {
      loops.refuse("each thread runs the other RVars itself, but ", loop.name, " is a ", loop.kind,
                   " loop. Unroll it, or make it a Var with rfactor and call gpu_reduce on the Func that is returned.");
    }
  }
  const std::optional<int64_t> extent = extent_of(func, definition, r.name());
  if (!extent || *extent < 1 || *extent > most_threads) {
    loops.refuse("the loop ", r.name(), " needs a constant extent from 1 to ", most_threads,
                 ", a thread for each iteration. Try gpu_reduce(", r.name(), ", 256).");
  }
  return static_cast<int>(*extent);
}

} // namespace
} // namespace ir

Stage &Stage::gpu_reduce(const RVar &r) {
  const ir::Tree tree(*this, r, ir::count_threads(*this, r));
  ir::factor_and_reduce(*this, ir::directive, r, tree.thread(),
                        [&](const ir::Partials &partials) { return tree.build(partials); });
  // The tree is computed in this loop, and so inside the loops over the Func's points however they are split later.
  std::vector<ir::Loop> &loops = definition_->schedule.loops;
  const auto own = std::ranges::find_if(loops, &ir::Loop::is_reduction);
  std::rotate(loops.begin(), own, own + 1);
  loops[0].kind = ir::LoopKind::Serial;
  return *this;
}

Stage &Stage::gpu_reduce(const RVar &r, int threads) {
  const ir::StageSchedule before = definition_->schedule;
  ir::LoopEditor loops(*this, ir::directive);
  if (threads > ir::most_threads) {
    loops.refuse("a block has at most ", ir::most_threads, " threads, not ", threads, ".");
  }
  const RVar inner(loops.split_off(r, threads, TailStrategy::Auto).name());
  loops.commit();
  try {
    return gpu_reduce(inner);
  } catch (const CompileError &) {
    definition_->schedule = before;
    throw;
  }
}

} // namespace sylvite
