// Carries out a Schedule's steps.
#pragma once

#include <unordered_map>

#include "autoschedule/script/vocabulary.h"

namespace sylvite::ir {

using Labels = std::unordered_map<std::string, ScriptValue>;

/// Adds their results to `labels`.
void run_steps(const Steps &steps, Labels &labels);

/// Throws, having changed nothing, unless the steps list just the Funcs that the pipeline has. A directive that is
/// refused leaves the ones before it applied.
void run_schedule(const ScheduleContents &schedule, const Pipeline &pipeline);

} // namespace sylvite::ir
