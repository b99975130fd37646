// The lanes of a warp read one another through gpu_lanes.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  const Buffer<float> input = noise_image<float>({32, 6});
  Var x, y, yi;
  Func squared, mirrored;
  squared(x, y) = input(x, y) * input(x, y);
  mirrored(x, y) = squared(x, y) - squared(31 - x, y);
  mirrored.bound(x, 0, 32);
  if (target.has_feature(Target::CUDA)) {
    mirrored.split(y, y, yi, 2).gpu_blocks(y).gpu_threads(yi).gpu_lanes(x);
    squared.compute_at(mirrored, yi).store_in(MemoryType::Register).gpu_lanes(x);
  } else {
    squared.compute_at(mirrored, y).bound_extent(x, 32).vectorize(x);
    mirrored.vectorize(x, 8);
  }
  const auto expected = [](int i, int j) { return noise(i, j) * noise(i, j) - noise(31 - i, j) * noise(31 - i, j); };
  return matches<float>("mirrored", mirrored.realize({32, 6}, target), expected) ? 0 : 1;
}
