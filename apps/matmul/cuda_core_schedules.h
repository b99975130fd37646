// Schedules that multiply on the CUDA cores.
#pragma once

#include "matmul/schedules.h"

namespace sylvite::apps::matmul {

std::vector<NamedSchedule> cuda_core_schedules();

} // namespace sylvite::apps::matmul
