// Operands, with a multiplication on the host standing in for a kernel.
#include "matmul/operands.h"

#include <gmock/gmock.h>

namespace sylvite::apps::matmul {
namespace {

// Works from device memory alone, and leaves the last `unwritten` elements of C as they were.
template <class In, class Out>
void multiply(const cublas::Gemm &gemm, size_t unwritten) {
  std::vector<In> a(static_cast<size_t>(gemm.batch) * gemm.m * gemm.k);
  std::vector<In> b(static_cast<size_t>(gemm.batch) * gemm.k * gemm.n);
  SYLVITE_CU(cuMemcpyDtoH, a.data(), gemm.a, a.size() * sizeof(In));
  SYLVITE_CU(cuMemcpyDtoH, b.data(), gemm.b, b.size() * sizeof(In));
  std::vector<Out> c;
  for (int batch = 0; batch < gemm.batch; batch++) {
    for (int m = 0; m < gemm.m; m++) {
      for (int n = 0; n < gemm.n; n++) {
        double sum = 0;
        for (int k = 0; k < gemm.k; k++) {
          const In from_a = a[batch * gemm.m * gemm.k + (gemm.transpose_a ? k * gemm.m + m : m * gemm.k + k)];
          const In from_b = b[batch * gemm.k * gemm.n + (gemm.transpose_b ? n * gemm.k + k : k * gemm.n + n)];
          sum += static_cast<double>(from_a) * static_cast<double>(from_b);
        }
        c.push_back(static_cast<Out>(sum));
      }
    }
  }
  SYLVITE_CU(cuMemcpyHtoD, gemm.c, c.data(), (c.size() - unwritten) * sizeof(Out));
}

template <class In, class Out>
void expect_checks(const Problem &problem) {
  SCOPED_TRACE(to_string(problem));
  Operands operands(problem);
  EXPECT_EQ(operands.check([&] { multiply<In, Out>(operands.as_gemm(), 0); }), "");
  // The right value from the run above must not survive into this one.
  EXPECT_THAT(operands.check([&] { multiply<In, Out>(operands.as_gemm(), 1); }),
              testing::HasSubstr("row 4, column 6 is"));
}

TEST(MatmulOperands, LaysOutEachProblemAndPoisonsEachRun) {
  expect_checks<float, float>({5, 7, 9, Precision::F32});
  expect_checks<float, float>({5, 7, 9, Precision::TF32, true, false});
  expect_checks<bfloat16_t, bfloat16_t>({5, 7, 9, Precision::BF16, false, true});
  expect_checks<float16_t, float16_t>({5, 7, 9, Precision::F16, true, true, 3});
  expect_checks<int8_t, int32_t>({5, 7, 9, Precision::I8, false, false, 2});
}

} // namespace
} // namespace sylvite::apps::matmul
