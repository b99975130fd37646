// A volume under every shape of tile and gpu_tile, and under fused and unrolled loops.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  const Buffer<int> input = noise_image<int>({9, 7, 5});
  Var x, y, z, xo, yo, zo, xi, yi, zi, fused;
  std::vector<Func> stages(5);
  Func previous = lambda(input(_));
  for (Func &stage : stages) {
    stage(x, y, z) = previous(8 - x, y, z) * 2 + x + y * z;
    stage.compute_root();
    previous = stage;
  }
  if (target.has_gpu_feature()) {
    stages[0].gpu_tile(x, y, z, xi, yi, zi, 4, 2, 2);
    stages[1].gpu_tile(x, y, z, xo, yo, zo, xi, yi, zi, 2, 4, 2, TailStrategy::GuardWithIf, DeviceAPI::Default_GPU);
    stages[2].tile({x, y, z}, {xi, yi, zi}, {3, 3, 3}).gpu_blocks(x, y, z).gpu_threads(xi, yi, zi);
    stages[3].fuse(x, y, fused).gpu_tile(fused, xo, xi, 16).gpu_blocks(z);
    stages[4].gpu_blocks(y, z).gpu_threads(x);
  } else {
    stages[0].tile({x, y, z}, {xo, yo, zo}, {xi, yi, zi}, {4, 2, 2}).vectorize(xi).unroll(yi);
    stages[1].tile({x, y}, {xi, yi}, {2, 4}, TailStrategy::GuardWithIf).fuse(x, y, fused).parallel(fused);
    stages[2].tile(x, y, xo, yo, xi, yi, 3, 3).unroll(z, 2, TailStrategy::GuardWithIf);
    stages[3].compute_at(stages[4], Var::outermost()).parallel(z, 2, TailStrategy::GuardWithIf);
    stages[4].reorder(z, x, y).vectorize(z, 4);
  }

  const auto expected = [](int i, int j, int k) {
    int value = noise(8 - i, j, k);
    for (int stage = 0; stage < 5; stage++) {
      value = value * 2 + (stage % 2 == 0 ? i : 8 - i) + j * k;
    }
    return value;
  };
  return matches<int>("volume", stages[4].realize({9, 7, 5}, target), expected) ? 0 : 1;
}
