#include "matmul/schedules.h"

#include "matmul/cuda_core_schedules.h"
#include "matmul/tensor_core_schedules.h"

#include <algorithm>

namespace sylvite::apps::matmul {

namespace {

Knobs no_knobs(const Problem &) {
  return {};
}

Matmul most_advanced(const Problem &problem, const Knobs &, const Target &target) {
  for (size_t i = schedules().size() - 1; i-- > 0;) {
    const NamedSchedule &schedule = schedules()[i];
    try {
      if (std::ranges::count(schedule.precisions, problem.precision) > 0 &&
          !(schedule.is_outdone && schedule.is_outdone(problem))) {
        return schedule.define(problem, schedule.default_knobs(problem), target);
      }
    } catch (const Unsuitable &) {
      continue;
    }
  }
  throw Unsuitable("no schedule takes it");
}

} // namespace

const std::vector<NamedSchedule> &schedules() {
  static const std::vector<NamedSchedule> all = [] {
    std::vector<NamedSchedule> list = cuda_core_schedules();
    for (const NamedSchedule &schedule : tensor_core_schedules()) {
      list.push_back(schedule);
    }
    list.push_back(
        {"auto", "The last of those that suits the problem and the GPU.", all_precisions(), no_knobs, most_advanced});
    return list;
  }();
  return all;
}

} // namespace sylvite::apps::matmul
