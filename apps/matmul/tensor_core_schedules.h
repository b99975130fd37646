// Schedules that multiply on the tensor cores. Each adds one mechanism to the one before.
#pragma once

#include "matmul/schedules.h"

namespace sylvite::apps::matmul {

std::vector<NamedSchedule> tensor_core_schedules();

} // namespace sylvite::apps::matmul
