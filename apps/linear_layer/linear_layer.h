// A transformer's linear layer in one kernel: out = gelu(input * weights' + bias), in bfloat16, summed in float32.
#pragma once

#include <sylvite/sylvite.h>

namespace sylvite::apps {

struct LinearLayer {
  // It needs sm_90, and rows of a multiple of 8 elements. A plain one has no schedule.
  explicit LinearLayer(bool is_plain = false);

  // input(k, m), weights(k, n), bias(n) and out(n, m).
  ImageParam input{BFloat(16), 2, "input"}, weights{BFloat(16), 2, "weights"}, bias{BFloat(16), 1, "bias"};
  Func out{"out"};
};

} // namespace sylvite::apps
