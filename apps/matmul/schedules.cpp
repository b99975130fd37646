#include "matmul/schedules.h"

#include "matmul/algorithm.h"
#include "matmul/cuda_core_schedules.h"
#include "matmul/tensor_core_schedules.h"

namespace sylvite::apps::matmul {

namespace {

Knobs no_knobs(const Problem &) {
  return {};
}

Matmul autoscheduled(const Problem &problem, const Knobs &, const Target &target) {
  Algorithm m(problem);
  Region estimates{{0, problem.n}, {0, problem.m}, {0, problem.batch}};
  estimates.resize(m.c.dimensions(), {0, 1});
  m.c.set_estimates(estimates);
  m.a.dim(problem.transpose_a ? 1 : 0).set_estimate(0, problem.k);
  const MatmulPrecision precision = problem.precision == Precision::TF32    ? MatmulPrecision::TF32
                                    : problem.precision == Precision::Split ? MatmulPrecision::SplitFloat32
                                                                            : MatmulPrecision::Exact;
  m.c.pipeline().apply_autoscheduler(target,
                                     {"Sylvite", {{"matmul_precision", std::to_string(static_cast<int>(precision))}}});
  return {m.a, m.b, m.c};
}

} // namespace

const std::vector<NamedSchedule> &schedules() {
  static const std::vector<NamedSchedule> all = [] {
    std::vector<NamedSchedule> list = cuda_core_schedules();
    for (const NamedSchedule &schedule : tensor_core_schedules()) {
      list.push_back(schedule);
    }
    list.push_back(
        {"auto", "The autoscheduler's, for the problem's sizes.", all_precisions(), no_knobs, autoscheduled});
    return list;
  }();
  return all;
}

} // namespace sylvite::apps::matmul
