// The autoscheduler. It goes through the Funcs from the outputs back, and gives each one that is still open the first
// recipe that suits it and that the compiler accepts. A recipe takes in the producers that it can use.
#pragma once

#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

struct Plan {
  Schedule schedule;
  /// Those of the costliest kernels come first.
  std::vector<Knob> knobs;
};

/// Changes nothing in the pipeline. A target with CUDA must name its generation.
Plan plan_schedule(const Pipeline &pipeline, const Target &target, const Settings &settings,
                   const Examples &examples = {});

/// The target to schedule for: the one that `realize` would compile for, with the generation of this machine's GPU if
/// it names none, or else the oldest.
Target target_to_schedule_for(const Pipeline &pipeline, const Target &requested);

} // namespace sylvite::ir
