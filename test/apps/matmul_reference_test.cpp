// The benchmarks' check has to pass a right product, and fail one that is only slightly wrong.
#include "matmul/reference.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>

namespace sylvite::apps::matmul {
namespace {

using testing::HasSubstr;

constexpr double narrow_groups = 1e9;
constexpr double wide_groups = 1e4;

double round_to_output(Precision precision, float sum) {
  if (precision == Precision::BF16) {
    return static_cast<double>(bfloat16_t(sum));
  }
  return precision == Precision::F16 ? static_cast<double>(float16_t(sum)) : sum;
}

// The product as a GPU would compute it, from inputs that keep only the bits in `input_mask`.
std::vector<double> multiply(const Problem &problem, uint32_t input_mask = ~0U) {
  const auto masked = [&](float value) { return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & input_mask); };
  std::vector<double> c;
  for (int row = 0; row < problem.batch * problem.m; row++) {
    const int batch = row / problem.m;
    for (int column = 0; column < problem.n; column++) {
      float sum = 0;
      for (int k = 0; k < problem.k; k++) {
        sum +=
            masked(element_of_a(problem, batch, row % problem.m, k)) * masked(element_of_b(problem, batch, k, column));
      }
      c.push_back(round_to_output(problem.precision, sum));
    }
  }
  return c;
}

std::string errors_in(const std::vector<double> &c, const Problem &problem, double work_limit) {
  return Reference(problem, work_limit).find_errors([&](int64_t row, double *values) {
    std::copy_n(&c[row * problem.n], problem.n, values);
  });
}

class MatmulReference : public testing::TestWithParam<Precision> {
protected:
  const Problem problem{.m = 13, .n = 45, .k = 200, .precision = GetParam(), .batch = 2};
  std::vector<double> c = multiply(problem);
};

TEST_P(MatmulReference, PassesARightProduct) {
  EXPECT_EQ(errors_in(c, problem, narrow_groups), "");
  EXPECT_EQ(errors_in(c, problem, wide_groups), "");
}

TEST_P(MatmulReference, FindsOneWrongElement) {
  c.back() += 1;
  EXPECT_THAT(errors_in(c, problem, narrow_groups), HasSubstr("1 of 26 rows differ; batch 1, row 12, column 44 is"));
  EXPECT_THAT(errors_in(c, problem, wide_groups), HasSubstr("row 12, the weighted sum of columns 24 to 44 is"));
}

TEST_P(MatmulReference, FindsSwappedElements) {
  std::reverse(c.begin(), c.begin() + 8);
  EXPECT_THAT(errors_in(c, problem, wide_groups), HasSubstr("batch 0, row 0, the weighted sum of columns 0 to 23"));
}

TEST_P(MatmulReference, FindsPoison) {
  for (const double poison : {NAN, INFINITY}) {
    c[50] = poison;
    EXPECT_THAT(errors_in(c, problem, narrow_groups), HasSubstr("row 1, column 5 is"));
    EXPECT_THAT(errors_in(c, problem, wide_groups), HasSubstr("1 of 26 rows differ"));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, MatmulReference, testing::ValuesIn(all_precisions()),
                         [](const auto &test) { return to_string(test.param); });

TEST(MatmulReferenceF32, RefusesTf32Accuracy) {
  const Problem problem{2, 16, 4096};
  EXPECT_EQ(errors_in(multiply(problem), problem, narrow_groups), "");
  EXPECT_THAT(errors_in(multiply(problem, ~0U << 13), problem, narrow_groups), HasSubstr("2 of 2 rows differ"));
}

} // namespace
} // namespace sylvite::apps::matmul
