// The product that is compiled at build time, as the C function ring_matmul.
#pragma once

#include "matmul/schedules.h"

#include <algorithm>

namespace sylvite::apps::matmul {

// What it is tuned for. It takes other sizes too, if its rows keep their alignment: N must be a multiple of 4.
inline constexpr Problem built_in_problem{4096, 4096, 4096};

inline const NamedSchedule &built_in_schedule() {
  const auto is_ring = [](const NamedSchedule &schedule) { return schedule.name == "ring"; };
  return schedules().at(std::find_if(schedules().begin(), schedules().end(), is_ring) - schedules().begin());
}

} // namespace sylvite::apps::matmul
