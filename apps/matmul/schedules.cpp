#include "matmul/schedules.h"

namespace sylvite::apps::matmul {
namespace {

// The algorithm, which every schedule shares.
struct Algorithm {
  explicit Algorithm(const Problem &problem)
      : a(input_type(problem.precision), problem.batch > 1 ? 3 : 2, "a"),
        b(input_type(problem.precision), problem.batch > 1 ? 3 : 2, "b"),
        k(0, a.dim(problem.transpose_a ? 1 : 0).extent(), "k") {
    const Type sum = sum_type(problem.precision);
    const Expr from_a = problem.transpose_a ? a(y, k, _) : a(k, y, _);
    const Expr from_b = problem.transpose_b ? b(k, x, _) : b(x, k, _);
    product(x, y, _) += cast(sum, from_a) * cast(sum, from_b);
    c(x, y, _) = cast(output_type(problem.precision), product(x, y, _));
  }

  ImageParam a, b;
  RDom k;
  Var x{"x"}, y{"y"};
  Func product{"product"}, c{"c"};
};

Knobs naive_knobs(const Problem &) {
  return {{"block_m", 8}, {"block_n", 32}};
}

Matmul naive(const Problem &problem, const Knobs &knobs, const Target &) {
  Algorithm matmul(problem);
  const Var xi("xi"), yi("yi");
  matmul.c.gpu_tile(matmul.x, matmul.y, xi, yi, knobs.at("block_n"), knobs.at("block_m"));
  if (problem.batch > 1) {
    matmul.c.gpu_blocks(_0);
  }
  return {matmul.a, matmul.b, matmul.c};
}

} // namespace

const std::vector<Schedule> &schedules() {
  static const std::vector<Schedule> all = {
      {"naive", "A thread an element, reading global memory.", all_precisions(), naive_knobs, naive},
  };
  return all;
}

} // namespace sylvite::apps::matmul
