// What is the same for a whole launch is worked out on the host.
#include <climits>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class EvaluateOnHost : public PipelineTest {};

TEST_F(EvaluateOnHost, AKernelMultipliesToDivideByAParamOfAnySign) {
  Param<int> divisor("divisor");
  constexpr int stride = 33'333'331;
  const Expr dividend = max(x * stride, 0);
  out(x, y) = select(y == 0, dividend / divisor, dividend % divisor);
  out.bound(x, 0, 64).bound(y, 0, 2).unroll(y).gpu_tile(x, xi, 32).reorder(y, xi, x);
  EXPECT_THAT(out.compile_to_ptx(gpu), testing::Not(testing::ContainsRegex("(div|rem)\\.[su]32")));
  for (const int d : {1, 7, 1024, 1'000'003, INT_MAX, 0, -1, -7, -1024, INT_MIN}) {
    divisor.set(d);
    EXPECT_TRUE(holds(out.realize({64, 2}, gpu), [d](int i, int j) {
      return d == 0 ? 0 : j == 0 ? i * stride / d : i * stride % d;
    })) << d;
  }
}

} // namespace
} // namespace sylvite::test
