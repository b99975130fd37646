// The rules of gpu_lanes that show while the loop nest is being built.
#pragma once

#include "lower/nest/stage_loops.h"

namespace sylvite::ir {

bool has_lane_loop(const Function &function);

/// Throws if this is a lane loop that does not fit in a warp.
void check_lane_loop(const StageLoops::ScheduledLoop &scheduled, const StageSchedule &schedule, Analyzer &analyzer);

} // namespace sylvite::ir
