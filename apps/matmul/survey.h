// Times the autoscheduler's matmuls beside cuBLAS's on shapes that are drawn from a seed.
#pragma once

#include "matmul/problem.h"

#include <sylvite/target.h>

namespace sylvite::apps::matmul {

// bfloat16, with B transposed as a linear layer's weights are. M is from 1 to 16,384, and N and K from 128 to 65,536,
// all evenly in their logarithms. Two thirds of the shapes have multiples of 128, a sixth of 8, and a sixth odd sides.
std::vector<Problem> draw_shapes(int seed, int count);

// Prints a line for each shape, and a summary. With `check_only`, it runs each one's schedule at a small size instead.
// Returns whether all results are right.
bool survey(const std::vector<Problem> &shapes, const Target &target, bool check_only);

} // namespace sylvite::apps::matmul
