#include "lower/host/place_unscheduled.h"

#include <algorithm>

#include "ir/build.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {

namespace {

/// Blocks of this size fill a multiprocessor of every generation.
constexpr int initializing_threads = 256;

bool has_loop(const Stage &stage, LoopKind kind) {
  return std::ranges::count(stage.schedule.loops, kind, &Loop::kind) > 0;
}

/// Whether `test` holds for the stage and for each of its specializations that runs.
bool holds_always(const Stage &stage, Callback<bool(const Stage &)> test) {
  const bool never_runs =
      std::ranges::any_of(stage.specializations, [](const auto &version) { return version.failure.has_value(); });
  return (never_runs || test(stage)) && std::ranges::all_of(stage.specializations, [&](const Specialization &version) {
           return version.failure || holds_always(version.stage, test);
         });
}

bool has_kernel(const Stage &stage) {
  return !holds_always(stage, [](const Stage &version) { return !has_loop(version, LoopKind::GPUBlock); });
}

bool has_kernel(const Function &function) {
  return std::ranges::any_of(function.stages, [](const Stage &stage) { return has_kernel(stage); });
}

bool stores_nothing(const Stage &stage) {
  return std::ranges::all_of(stage.values, [](const Expr &value) { return value.op() == Op::Undefined; });
}

/// Whether the schedule shows that the user means the stage for the host.
bool is_meant_for_host(const Stage &stage) {
  return !holds_always(stage, [](const Stage &version) {
    return !version.schedule.stays_on_host && !has_loop(version, LoopKind::Parallel) &&
           !has_loop(version, LoopKind::Vectorized);
  });
}

bool can_initialize_on_device(const Program &program, const CallGraph &graph, int index) {
  const Function &function = program.functions[index];
  const Stage &pure = function.stages[0];
  const StageSchedule &schedule = pure.schedule;
  const bool is_unscheduled =
      schedule.splits.empty() && pure.specializations.empty() && schedule.prefetches.empty() &&
      !schedule.shared_loops && !schedule.stays_on_host && !function.schedule.async &&
      std::ranges::all_of(schedule.loops, [](const Loop &loop) { return loop.kind == LoopKind::Serial; });
  auto needs_host = [](const Expr &value) { return value->has_effects || contains_op(value, Op::Call); };
  auto is_computed_inside = [&](const CallGraph::Read &read) {
    const Level &level = program.functions[read.function].schedule.compute;
    return level.kind == Level::Kind::Inlined || level.function == index;
  };
  auto shares_its_loops = [&](const Function &other) {
    return std::ranges::any_of(other.stages, [&](const Stage &stage) {
      const std::optional<SharedLoops> &shared = stage.schedule.shared_loops;
      return shared && shared->function == index && shared->stage == 0;
    });
  };
  return is_unscheduled && !stores_nothing(pure) && function.stages.size() > 1 &&
         holds_always(function.stages[1], [](const Stage &version) { return has_loop(version, LoopKind::GPUBlock); }) &&
         std::ranges::none_of(pure.values, needs_host) &&
         std::ranges::none_of(graph.reads(index, 0), is_computed_inside) &&
         std::ranges::none_of(program.functions, shares_its_loops);
}

/// A thread for each point, with neighbours in memory side by side.
void spread_over_device(Function &function) {
  StageSchedule &schedule = function.stages[0].schedule;
  if (function.variables.empty()) {
    schedule.loops = {{outermost_loop, LoopKind::GPUBlock}};
    return;
  }
  const std::vector<int> &order = function.schedule.storage_order;
  const std::string block = function.variables[order[0]]->entity->name;
  std::string thread = block + "$thread";
  while (std::ranges::count(schedule.loops, thread, &Loop::name) > 0) {
    thread += '$';
  }
  schedule.splits = {{Split::Kind::Split, block, block, thread, initializing_threads, TailStrategy::GuardWithIf}};
  for (size_t i = 1; i < order.size(); i++) {
    schedule.splits.push_back({Split::Kind::Fuse, block, function.variables[order[i]]->entity->name, block, {}});
  }
  schedule.loops = {{thread, LoopKind::GPUThread}, {block, LoopKind::GPUBlock}, {outermost_loop}};
}

/// A reduction with no schedule is computed for each point that uses it. One that reads the sums of a tile_matmul
/// cannot be, since those lie in the registers of several threads, so it is computed where they are.
void place_beside_sums(Program &program, const CallGraph &graph) {
  std::vector<bool> is_distributed(program.functions.size());
  for (int index = 0; index < std::ssize(program.functions); index++) {
    Function &function = program.functions[index];
    FunctionSchedule &schedule = function.schedule;
    const bool is_free = schedule.compute == Level() && schedule.store == Level() && schedule.hoist == Level() &&
                         !is_inlined(function) && function.leader < 0;
    for (int i = 0; i < std::ssize(function.stages); i++) {
      is_distributed[index] = is_distributed[index] || !holds_always(function.stages[i], [](const Stage &version) {
                                return version.schedule.matmul_loops.empty();
                              });
      for (const CallGraph::Read &read : graph.reads(index, i)) {
        if (is_free && !is_distributed[index] && is_distributed[read.function]) {
          schedule.compute = schedule.store = schedule.hoist = program.functions[read.function].schedule.compute;
          schedule.memory = schedule.memory == MemoryType::Auto ? MemoryType::Register : schedule.memory;
          is_distributed[index] = true;
        }
      }
    }
  }
}

} // namespace

void place_unscheduled(Module &module) {
  Program &program = module.program;
  auto has_kernels = [](const Function &function) { return has_kernel(function); };
  if (!module.target.has_feature(Target::CUDA) || std::ranges::none_of(program.functions, has_kernels)) {
    return;
  }
  const CallGraph graph(program);
  place_beside_sums(program, graph);
  // Producers come first, so a Func's own flag is settled before it is passed on.
  std::vector<bool> launches_kernels(program.functions.size());
  for (int index = 0; index < std::ssize(program.functions); index++) {
    Function &function = program.functions[index];
    const FunctionSchedule &schedule = function.schedule;
    if (can_initialize_on_device(program, graph, index)) {
      spread_over_device(function);
    }
    if (schedule.compute.kind == Level::Kind::Loop && (launches_kernels[index] || has_kernel(function))) {
      launches_kernels[schedule.compute.function] = true;
    }
    const bool needs_no_kernel = function.is_extern || function.leader >= 0 || schedule.is_host_copy ||
                                 launches_kernels[index] || schedule.memory == MemoryType::Constant;
    for (int i = 0; i < std::ssize(function.stages) && schedule.compute.kind == Level::Kind::Root && !needs_no_kernel;
         i++) {
      if (const Stage &stage = function.stages[i];
          !has_kernel(stage) && !is_meant_for_host(stage) && !stores_nothing(stage)) {
        const std::string name = stage_name(function, i);
        module.warnings.push_back(
            concat(name,
                   " has no GPU schedule, so it runs on one core of the host, and what it shares with the kernels is "
                   "copied at each call. Give it gpu_tile or gpu_single_thread, or say ",
                   name, ".host() if the host is meant."));
      }
    }
  }
}

} // namespace sylvite::ir
