// A softmax with a block for each row, whose maximum and total are stages of that block.
#include "Halide.h"
#include "check.h"
#include "halide_benchmark.h"
#include <algorithm>

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  ImageParam input(Float(32), 2);
  Var x, y, xo, xi;
  const RDom r(input.dim(0).min(), input.dim(0).extent());
  Func peak, weight, denominator, softmax;
  peak(y) = maximum(input(r, y));
  weight(x, y) = exp((input(x, y) - peak(y)) / 64);
  denominator(y) += weight(r, y);
  softmax(x, y) = weight(x, y) / denominator(y);

  RVar outer, inner;
  Var lane;
  Func partial = denominator.update().split(r, outer, inner, 8).rfactor(inner, lane);
  for (Func *stage : {&peak, &partial, &denominator}) {
    stage->compute_at(softmax, y);
  }
  if (target.has_gpu_feature()) {
    softmax.split(x, xo, xi, 16, TailStrategy::GuardWithIf).reorder(xo, xi, y).gpu_blocks(y).gpu_threads(xi);
    partial.gpu_threads(lane).update().reorder(outer, lane).gpu_threads(lane);
  } else {
    softmax.vectorize(x, 8).parallel(y);
    partial.vectorize(lane).update().vectorize(lane);
  }

  input.set(noise_image<float>({43, 5}));
  Buffer<float> output(43, 5);
  int runs = 0;
  Tools::benchmark(2, 3, [&] {
    softmax.realize(output, target);
    output.device_sync();
    runs++;
  });
  output.copy_to_host();
  const auto expected = [](int i, int j) {
    return std::exp(noise(i, j) / 64.0) / total(0, 43, [&](int n) { return std::exp(noise(n, j) / 64.0); });
  };
  return matches<float>("softmax", output, expected, 1e-6) && holds("the benchmark runs six times", runs == 6) ? 0 : 1;
}
