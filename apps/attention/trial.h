// Random arrays for a Problem, and a check of its results in double precision.
#pragma once

#include "attention/problem.h"

namespace sylvite::apps::attention {

class Trial {
public:
  explicit Trial(const Problem &problem);

  void run(const Callable &callable);
  // The error of the worst result, relative to its norm. A large problem is checked in a sample of its rows.
  double error() const;
  // Those of the products that the mask leaves.
  double operations() const;

private:
  struct Row;

  bool is_seen(int i, int j, int b) const;
  double at_key(const Buffer<> &array, int d, int j, int h, int b) const;
  Row row_of(int i, int h, int b) const;

  Problem problem_;
  Buffer<> q_, k_, v_, out_, d_out_, d_q_, d_k_, d_v_;
  Buffer<int> marks_, pages_;
  Buffer<float> log_total_;
};

} // namespace sylvite::apps::attention
