#include "matmul/schedules.h"

#include "matmul/cuda_core_schedules.h"
#include "matmul/tensor_core_schedules.h"

namespace sylvite::apps::matmul {

const std::vector<Schedule> &schedules() {
  static const std::vector<Schedule> all = [] {
    std::vector<Schedule> list = cuda_core_schedules();
    for (const Schedule &schedule : tensor_core_schedules()) {
      list.push_back(schedule);
    }
    return list;
  }();
  return all;
}

} // namespace sylvite::apps::matmul
