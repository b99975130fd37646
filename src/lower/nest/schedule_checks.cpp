#include "lower/nest/schedule_checks.h"

#include <algorithm>

#include "lower/nest/level_errors.h"

namespace sylvite::ir {

void check_ring(const Program &program, int index, const Site &site) {
  const Function &function = program.functions[index];
  const FunctionSchedule &schedule = function.schedule;
  if (schedule.ring_slots < 2) {
    return;
  }
  if (schedule.store != schedule.compute) {
    user_error(function.name, " has a ring_buffer, so it must be stored where it is computed. Use hoist_storage ",
               "in place of store_at.");
  }
  bool is_serial = site.depth > 0 && (site.kind == LoopKind::Serial || site.kind == LoopKind::Unrolled);
  const auto is_persistent = [](const Stage &stage) { return stage.schedule.is_persistent; };
  if (site.kind == LoopKind::GPUBlock &&
      std::ranges::any_of(program.functions[schedule.compute.function].stages, is_persistent)) {
    if (!schedule.async && schedule.hoist == schedule.compute) {
      user_error(function.name, " has a ring_buffer over the tiles of a persistent block, and only a producer knows ",
                 "the next tile in time. Add async(), or remove the ring.");
    }
    return;
  }
  if (schedule.hoist == schedule.compute && !is_serial) {
    user_error(function.name, " has a ring_buffer, which moves on with each step of a serial loop, but it is ",
               "computed at ", describe(program, schedule.compute), ", which is not one. Compute it at a serial ",
               "loop, such as the outer loop of a reduction.");
  }
}

void check_outer_level(const Program &program, int index, const Site *outer, const Site &site,
                       Level FunctionSchedule::*which) {
  const Function &function = program.functions[index];
  bool is_store = which == &FunctionSchedule::store;
  std::string outer_words = concat(function.name, is_store ? " is stored at " : "'s storage is hoisted to ",
                                   describe(program, function.schedule.*which));
  const char *inner_words = is_store ? "computed" : "stored";
  const char *directive = is_store ? "store_at" : "hoist_storage";
  if (outer == nullptr) {
    user_error(outer_words, ", which does not enclose ", describe(program, site.level), ", where it is ", inner_words,
               ". Give ", directive, " that loop or one outside it.");
  }
  for (const Site *between = &site; between != outer; between = between->parent) {
    if (between->kind != LoopKind::Serial && between->kind != LoopKind::Unrolled) {
      user_error(outer_words, ", but it is ", inner_words, " inside the ", between->kind, " loop ",
                 describe(program, between->level), ", whose iterations would race on that storage. Try ",
                 function.name, '.', directive, '(', program.functions[between->level.function].name, ", ",
                 between->level.loop, ").");
    }
  }
}

Placement placement_of(const Target &target, const std::string &name, const Stage &stage, const Site &site) {
  bool has_blocks = false;
  for (size_t i = stage.schedule.loops.size(); i-- > 0;) {
    const Loop &loop = stage.schedule.loops[i];
    if (is_gpu_loop(loop.kind) && !target.has_feature(Target::CUDA)) {
      user_error(name, " has the ", loop.kind, " loop ", loop.name, ", but the target ", target.to_string(),
                 " has no GPU. Use a target such as host-cuda.");
    }
    if (loop.kind == LoopKind::GPUBlock && site.kernel_entry != nullptr) {
      user_error(name, " has the gpu_block loop ", loop.name, ", but it is computed inside another stage's block ",
                 "loops. Use gpu_threads for it, or compute it outside that kernel.");
    }
    has_blocks = has_blocks || loop.kind == LoopKind::GPUBlock;
    if (is_thread_loop(loop.kind) && !has_blocks && site.kernel_entry == nullptr) {
      user_error(name, " has the ", loop.kind, " loop ", loop.name, " outside any gpu_block loop. Add gpu_blocks, ",
                 "use gpu_tile, or compute it at a block loop of its consumer.");
    }
  }
  if (stage.schedule.copy.requested && !has_blocks && site.kernel_entry == nullptr) {
    user_error(name, " has gpu_copy outside any gpu_block loop. Compute it at a block loop of its consumer.");
  }
  return site.kernel_entry != nullptr ? Placement::InKernel : has_blocks ? Placement::Kernel : Placement::Host;
}

size_t first_requested_loop(const LoopSet &used_loops, int function, const std::string &name,
                            const StageSchedule &schedule) {
  bool is_matmul = !schedule.matmul_loops.empty();
  const char *directive = is_matmul ? "tile_matmul" : "gpu_copy";
  const std::vector<std::string> &named = is_matmul ? schedule.matmul_loops : schedule.copy_loops;
  if (is_matmul && schedule.copy.requested) {
    user_error(name, " has both tile_matmul and gpu_copy. Remove one of the two.");
  }
  auto is_named = [&](const Loop &loop) { return std::ranges::count(named, loop.name) > 0; };
  size_t count = named.size();
  if (schedule.copy.requested && named.empty()) {
    while (count + 1 < schedule.loops.size() && !is_gpu_loop(schedule.loops[count].kind)) {
      count++;
    }
  }
  // A copy takes the loops between its two as well.
  for (size_t i = count; i < schedule.loops.size() && !is_matmul; i++) {
    count = is_named(schedule.loops[i]) ? i + 1 : count;
  }
  for (size_t i = 0; i < count; i++) {
    const Loop &loop = schedule.loops[i];
    if (!named.empty() && !is_named(loop) && (is_matmul || i == 0)) {
      user_error("The loops that ", name, " gives to ", directive, " must be its innermost, but ", loop.name,
                 " is inside them. Reorder it outwards.");
    }
    if (loop.kind != LoopKind::Serial || (loop.is_reduction && !is_matmul) ||
        used_loops.contains({function, loop.name})) {
      user_error(directive, " shares out the loop ", loop.name, " of ", name, ", so that must be a plain loop",
                 is_matmul ? "" : " over a pure Var",
                 ", with nothing computed or stored at it. Remove one of the two directives.");
    }
  }
  const auto around = std::ranges::find_if(schedule.loops.begin() + static_cast<int>(count), schedule.loops.end(),
                                           [](const Loop &loop) { return loop.kind != LoopKind::GPUWarpgroup; });
  if (schedule.overlaps && !(around->is_reduction && around->kind == LoopKind::Serial)) {
    user_error(name, " has gpu_overlap, so the loop around its tile_matmul must be a serial one over an RVar. Split ",
               "the RVar, and reorder the outer loop to just there.");
  }
  return schedule.loops.size() - count;
}

void check_extern_level(const Program &program, int index, const Site &site) {
  for (const Site *outer = &site; outer != nullptr; outer = outer->parent) {
    if (outer->kind == LoopKind::Vectorized) {
      user_error(program.functions[index].name, " is an extern stage, and computing one inside the vectorized loop ",
                 describe(program, outer->level), " is unsupported. Compute it at a loop outside that.");
    }
  }
}

void check_host_directives(const Function &function, const std::string &name, const Stage &stage, Placement placement) {
  if (placement == Placement::Host) {
    return;
  }
  if (function.schedule.is_host_copy || stage.schedule.stays_on_host) {
    user_error(name, " has ", function.schedule.is_host_copy ? "copy_to_host" : "host()",
               ", but it is computed in a GPU kernel. Compute it outside any gpu_block loop.");
  }
  if (!stage.schedule.prefetches.empty()) {
    user_error(name, " has a prefetch in a GPU kernel, which is unsupported. Stage the data in GPUSharedAsync memory ",
               "with a ring_buffer instead.");
  }
}

} // namespace sylvite::ir
