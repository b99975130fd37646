#include "matmul/schedules.h"

#include "matmul/cuda_core_schedules.h"

namespace sylvite::apps::matmul {

const std::vector<Schedule> &schedules() {
  static const std::vector<Schedule> all = cuda_core_schedules();
  return all;
}

} // namespace sylvite::apps::matmul
