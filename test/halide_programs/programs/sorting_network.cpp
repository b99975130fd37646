// A median filter whose sorting network swaps with scatter and gather, in storage of a fixed size.
#include "Halide.h"
#include "check.h"
#include <algorithm>

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  const Buffer<int> input = noise_image<int>({44});
  Var x, slot, xi;
  Func window, median;
  window(x, slot) = input(x + slot);
  for (int round = 0; round < 5; round++) {
    for (int i = round % 2; i < 4; i += 2) {
      const Expr a = window(x, i), b = window(x, i + 1);
      window(x, scatter(i, i + 1)) = gather(min(a, b), max(a, b));
    }
  }
  median(x) = window(x, 2);
  if (target.has_gpu_feature()) {
    median.gpu_tile(x, xi, 16);
    window.compute_at(median, xi).store_in(MemoryType::Register).unroll(slot);
  } else {
    median.split(x, x, xi, 8, TailStrategy::GuardWithIf);
    window.compute_at(median, x).bound_storage(x, 8).store_in(MemoryType::Stack);
  }

  const auto expected = [](int i) {
    int values[] = {noise(i), noise(i + 1), noise(i + 2), noise(i + 3), noise(i + 4)};
    std::sort(values, values + 5);
    return values[2];
  };
  return matches<int>("median", median.realize({40}, target), expected) ? 0 : 1;
}
