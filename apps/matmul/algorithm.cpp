#include "matmul/algorithm.h"

#include <numeric>

namespace sylvite::apps::matmul {

Algorithm::Algorithm(const Problem &problem)
    : problem(problem), a(input_type(problem.precision), problem.batch > 1 ? 3 : 2, "a"),
      b(input_type(problem.precision), problem.batch > 1 ? 3 : 2, "b"),
      k(0, a.dim(problem.transpose_a ? 1 : 0).extent(), "k") {
  const Type sum = sum_type(problem.precision);
  const Expr from_a = problem.transpose_a ? a(y, k, _) : a(k, y, _);
  const Expr from_b = problem.transpose_b ? b(k, x, _) : b(x, k, _);
  product(x, y, _) += cast(sum, from_a) * cast(sum, from_b);
  result(x, y, _) = cast(output_type(problem.precision), product(x, y, _));
  c(x, y, _) = result(x, y, _);

  for (const OutputImageParam &matrix : {OutputImageParam(a), OutputImageParam(b), c.output_buffer()}) {
    for (int d = 0; d < matrix.dimensions(); d++) {
      matrix.dim(d).set_min(0);
    }
  }
}

int Algorithm::row_alignment(int elements, Type type) {
  return std::gcd(elements * type.bytes(), 16);
}

void Algorithm::align_result() {
  OutputImageParam matrix = c.output_buffer();
  if (row_alignment(problem.n, matrix.type()) == 16) {
    const int lanes = 16 / matrix.type().bytes();
    matrix.set_host_alignment(16);
    for (int d = 1; d < matrix.dimensions(); d++) {
      matrix.dim(d).set_stride(matrix.dim(d).stride() / lanes * lanes);
    }
  }
}

} // namespace sylvite::apps::matmul
