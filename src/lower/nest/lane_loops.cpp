#include "lower/nest/lane_loops.h"

#include <algorithm>

#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

bool has_lanes(const Stage &stage) {
  return std::ranges::any_of(stage.schedule.loops, [](const Loop &loop) { return loop.kind == LoopKind::GPULane; }) ||
         std::ranges::any_of(stage.specializations, has_lanes, &Specialization::stage);
}

} // namespace

bool has_lane_loop(const Function &function) {
  return std::ranges::any_of(function.stages, has_lanes);
}

void check_lane_loop(const StageLoops::ScheduledLoop &scheduled, const StageSchedule &schedule, Analyzer &analyzer) {
  if (scheduled.loop.kind == LoopKind::GPULane && !schedule.lanes_span_warps &&
      analyzer.range(scheduled.extent).max.value_or(warp_size + 1) > warp_size) {
    user_error("The gpu_lane loop ", scheduled.variable, " has the extent ", scheduled.extent, ", but a warp has ",
               warp_size, " lanes. Split it by at most ", warp_size, ", or use gpu_threads.");
  }
}

} // namespace sylvite::ir
