// A convolution layer with 16-bit floats, over a reduction domain of four dimensions.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  if (!target.supports_type(Float(16)) || !target.supports_type(BFloat(16))) {
    return 1;
  }
  const auto pixel = [](int i, int j, int c) { return noise(i, j, c) % 16 / 4.0; };
  const auto weight = [](int i, int j, int c, int group, int n) { return noise(i + 3 * j, c + 2 * group, n) % 8 - 4; };
  Buffer<float16_t> input(10, 8, 4);
  Buffer<bfloat16_t> weights(3, 3, 2, 2, 5);
  input.for_each_element([&](int i, int j, int c) { input(i, j, c) = float16_t(pixel(i, j, c)); });
  weights.for_each_element(
      [&](int i, int j, int c, int g, int n) { weights(i, j, c, g, n) = bfloat16_t(weight(i, j, c, g, n)); });

  Var x, y, n, xi, yi;
  const RDom r(0, 3, 0, 3, 0, 2, 0, 2);
  Func convolved, activated;
  convolved(x, y, n) = cast<float>(n);
  convolved(x, y, n) +=
      cast<float>(input(x + r.x, y + r.y, r.z + 2 * r.w)) * cast<float>(weights(r.x, r.y, r.z, r.w, n));
  activated(x, y, n) = cast<float16_t>(max(convolved(x, y, n), 0));
  if (target.has_gpu_feature()) {
    activated.gpu_tile(x, y, xi, yi, 4, 2).gpu_blocks(n);
    convolved.compute_at(activated, xi).update().unroll(r.x);
  } else {
    activated.vectorize(x, 4).parallel(n);
    convolved.compute_at(activated, y).align_bounds(x, 4).vectorize(x, 4);
    convolved.update().reorder(x, r.x, r.y, r.z, r.w).vectorize(x, 4).unroll(r.x);
  }

  const auto expected = [&](int i, int j, int k) {
    const auto term = [&](int t) {
      return pixel(i + t % 3, j + t / 3 % 3, t / 9) * weight(t % 3, t / 3 % 3, t / 9 % 2, t / 18, k);
    };
    return std::max(0.0, k + total(0, 36, term));
  };
  return matches<float16_t>("activated", activated.realize({8, 6, 5}, target), expected) ? 0 : 1;
}
