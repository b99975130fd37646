#include "matmul/reference.h"

#include "support/parallel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>
#include <sylvite/float8.h>

namespace sylvite::apps::matmul {
namespace {

enum Seed : uint64_t { SeedOfA = 1, SeedOfB, SeedOfWeights };

// SplitMix64, which any thread can evaluate at any position.
uint32_t random_bits(Seed seed, uint64_t index) {
  uint64_t bits = (index + (seed << 56)) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return static_cast<uint32_t>(bits >> 32);
}

float random_element(Precision precision, Seed seed, uint64_t index) {
  const auto bits = static_cast<int32_t>(random_bits(seed, index));
  if (precision == Precision::I8) {
    return static_cast<float>(bits >> 24);
  }
  const float value = static_cast<float>(bits >> 8) * 0x1p-23f;
  if (precision == Precision::E4M3) {
    return static_cast<float>(float8_e4m3_t(value));
  }
  const int dropped_bits = precision == Precision::F32 || precision == Precision::Split ? 0
                           : precision == Precision::BF16                               ? 16
                                                                                        : 13;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) >> dropped_bits << dropped_bits);
}

// A limit on the error that summing may leave in one element.
double summation_tolerance(const Problem &problem) {
  if (problem.precision == Precision::I8) {
    return 0;
  }
  const double typical_element = std::sqrt(problem.k) / 3;
  if (problem.precision == Precision::E4M3) {
    // Within a step, the tensor cores keep about 14 bits of a sum.
    return typical_element * 0x1p-9;
  }
  // Errors of rounding to nearest add up like a random walk. Tensor cores truncate, and those errors share a sign.
  const double roundings =
      16 * std::sqrt(problem.k) +
      (problem.precision == Precision::F32 || problem.precision == Precision::Split ? 0 : 2.0 * problem.k);
  return typical_element * roundings * 0x1p-24;
}

// The largest relative error of rounding a sum to the output's type.
double output_rounding(Precision precision) {
  return output_type(precision) == BFloat(16) ? 0x1p-8 : precision == Precision::F16 ? 0x1p-11 : 0;
}

} // namespace

float element_of_a(const Problem &problem, int batch, int row, int column) {
  return random_element(problem.precision, SeedOfA, (int64_t{batch} * problem.m + row) * problem.k + column);
}

float element_of_b(const Problem &problem, int batch, int row, int column) {
  return random_element(problem.precision, SeedOfB, (int64_t{batch} * problem.k + row) * problem.n + column);
}

Reference::Reference(const Problem &problem, double work_limit) : problem_(problem), weights_(problem.n, 1.0) {
  group_width_ = static_cast<int>(std::min<double>(problem.n, std::ceil(problem.operations() / 2 / work_limit)));
  groups_ = (problem.n - 1) / group_width_ + 1;
  if (group_width_ > 1) {
    // Unequal, so that swapped elements show; signed, so that truncation does not add up; and of few bits, so that
    // integer products stay exact.
    for (int column = 0; column < problem.n; column++) {
      const uint32_t bits = random_bits(SeedOfWeights, column);
      weights_[column] = (0.5 + (bits % 128) / 128.0) * (bits & 128 ? -1 : 1);
    }
  }
  expected_.resize(static_cast<size_t>(problem.batch) * problem.m * groups_);
  for (int batch = 0; batch < problem.batch; batch++) {
    compute_batch(batch);
  }
}

void Reference::compute_batch(int batch) {
  const size_t groups = groups_;
  std::vector<double> weighted_b(problem_.k * groups);
  parallel_for(problem_.k, [&](int64_t k) {
    for (int column = 0; column < problem_.n; column++) {
      weighted_b[k * groups + column / group_width_] += weights_[column] * element_of_b(problem_, batch, k, column);
    }
  });
  parallel_for(problem_.m, [&](int64_t row) {
    // Summed apart from expected_, where neighbouring rows would share cache lines.
    std::vector<double> sums(groups);
    for (int k = 0; k < problem_.k; k++) {
      const double a = element_of_a(problem_, batch, row, k);
      const double *b = &weighted_b[k * groups];
      for (size_t group = 0; group < groups; group++) {
        sums[group] += a * b[group];
      }
    }
    std::copy(sums.begin(), sums.end(), &expected_[(int64_t{batch} * problem_.m + row) * groups]);
  });
}

std::string Reference::find_error_in_row(int64_t row, const std::vector<double> &values) const {
  const double per_element = summation_tolerance(problem_);
  const double rounding = output_rounding(problem_.precision);
  for (int group = 0; group < groups_; group++) {
    const int first = group * group_width_;
    const int last = first + std::min(group_width_, problem_.n - first) - 1;
    double sum = 0;
    double squared_terms = 0;
    double squared_weights = 0;
    for (int column = first; column <= last; column++) {
      const double term = weights_[column] * values[column];
      sum += term;
      squared_terms += term * term;
      squared_weights += weights_[column] * weights_[column];
    }
    // Four times the root sum of squares of uniform errors' limits is seven standard deviations.
    const double tolerance = per_element * std::sqrt(squared_weights) + 4 * rounding * std::sqrt(squared_terms);
    const double expected = expected_[row * groups_ + group];
    if (std::isfinite(sum) && std::abs(sum - expected) <= tolerance) {
      continue;
    }
    std::ostringstream message;
    message.precision(9);
    if (problem_.batch > 1) {
      message << "batch " << row / problem_.m << ", ";
    }
    message << "row " << row % problem_.m << ", ";
    if (group_width_ == 1) {
      message << "column " << first;
    } else {
      message << "the weighted sum of columns " << first << " to " << last;
    }
    message << " is " << sum << " and should be " << expected;
    return message.str();
  }
  return "";
}

std::string Reference::find_errors(const RowReader &read_row) const {
  const int64_t rows = int64_t{problem_.batch} * problem_.m;
  std::vector<std::string> errors(rows);
  parallel_for(rows, [&](int64_t row) {
    std::vector<double> values(problem_.n);
    read_row(row, values.data());
    errors[row] = find_error_in_row(row, values);
  });
  std::erase(errors, "");
  if (errors.empty()) {
    return "";
  }
  return std::to_string(errors.size()) + " of " + std::to_string(rows) + " rows differ; " + errors.front();
}

} // namespace sylvite::apps::matmul
