// cuBLASLt's fused epilogue as a baseline. Like cuBLAS, it is opened at run time and is optional.
#pragma once

#include "support/timing.h"

#include <cstdint>

namespace sylvite::apps::cublas {

// Dense row-major out (m x n) = gelu(input (m x k) * weights (n x k)' + bias (n)), in bfloat16.
struct Linear {
  int m, n, k;
  uint64_t input, weights, bias, out; // Device addresses.
};

// Queues the library's first choice of kernel on the default stream. Empty without the library.
Launch linear_gelu(const Linear &linear);

} // namespace sylvite::apps::cublas
