// An atomic histogram, a scan of it, and a lookup through the scan.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  const Buffer<uint8_t> input = noise_image<uint8_t>({45, 31});
  Var x, y, i, xi, yi;
  const RDom pixel(input), bin(1, 255);
  Func histogram, cumulative, equalized;
  histogram(i) = 0;
  histogram(cast<int>(input(pixel.x, pixel.y))) += 1;
  cumulative(i) = histogram(0);
  cumulative(bin) = cumulative(bin - 1) + histogram(bin);
  equalized(x, y) = cast<uint8_t>(cumulative(cast<int>(input(x, y))) * 255 / (45 * 31));

  histogram.compute_root().bound(i, 0, 256);
  cumulative.compute_root();
  if (target.has_gpu_feature()) {
    RVar block, thread;
    histogram.gpu_tile(i, xi, 64);
    histogram.update().atomic().split(pixel.x, block, thread, 16).gpu_blocks(block, pixel.y).gpu_threads(thread);
    cumulative.gpu_single_thread().update().gpu_single_thread();
    equalized.gpu_tile(x, y, xi, yi, 8, 8);
  } else {
    histogram.vectorize(i, 8).update().atomic().parallel(pixel.y);
    equalized.parallel(y, 4).vectorize(x, 8);
  }

  int at_most[256] = {};
  input.for_each_value([&](uint8_t value) {
    for (int level = value; level < 256; level++) {
      at_most[level]++;
    }
  });
  const auto expected = [&](int u, int v) { return at_most[noise(u, v)] * 255 / (45 * 31); };
  return matches<uint8_t>("equalized", equalized.realize({45, 31}, target), expected) ? 0 : 1;
}
