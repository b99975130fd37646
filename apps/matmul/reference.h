// Random inputs for a problem, and the check of its result in double precision.
//
// A whole reference product at 8192 would take the host minutes. So each row is cut into groups of adjacent columns,
// and what is compared is each group's sum under random weights: C * W against A * (B * W). Every element takes
// part. Up to about 1024 x 1024 x 1024 a group is one element.
#pragma once

#include "matmul/problem.h"

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sylvite::apps::matmul {

// The inputs: uniform in [-1, 1), or over all of int8, and exact in the problem's precision. Rows and columns are
// those of the product, whatever the transposition in memory.
float element_of_a(const Problem &problem, int batch, int row, int column);
float element_of_b(const Problem &problem, int batch, int row, int column);

class Reference {
public:
  // Groups are as narrow as `work_limit` multiplications allow.
  explicit Reference(const Problem &problem, double work_limit = 2e9);

  // Writes the n values of a row of C. Rows are numbered on through the batch. Called from several threads.
  using RowReader = std::function<void(int64_t row, double *values)>;

  // Empty if the result is right. Otherwise says how much is wrong, and where the first fault is.
  std::string find_errors(const RowReader &read_row) const;

private:
  void compute_batch(int batch);
  std::string find_error_in_row(int64_t row, const std::vector<double> &values) const;

  Problem problem_;
  int group_width_ = 1;
  int groups_ = 0;
  std::vector<double> weights_;  // One a column.
  std::vector<double> expected_; // One a group, row after row.
};

} // namespace sylvite::apps::matmul
