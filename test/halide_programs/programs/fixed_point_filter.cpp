// A sharpening filter in narrow integers, with widening, rounding and saturation.
#include "Halide.h"
#include "check.h"
#include <algorithm>

using namespace Halide;
using namespace Halide::ConciseCasts;

int main() {
  const Target target = get_jit_target_from_environment();
  const Buffer<uint8_t> input = noise_image<uint8_t>({70});
  Var x, xi;
  Func sharp, results;
  const Expr left = input(x), middle = input(x + 1), right = input(x + 2);
  sharp(x) = u8_sat(rounding_shift_right(i16(widening_mul(middle, u8(12))) - 2 * (i16(left) + right), 3));
  results(x) = {sharp(x),
                lerp(left, sharp(x), right),
                left + right,
                saturating_cast<int8_t>(i32(left) - right),
                popcount(u32(left) << 8 | u32(right)),
                (i32(left) - 128) / 7 * 100 + (i32(left) - 128) % 7};
  sharp.compute_root();
  if (target.has_gpu_feature()) {
    results.gpu_tile(x, xi, 32);
  } else {
    sharp.vectorize(x, 16);
    results.vectorize(x, 16);
  }

  const auto sharpened = [](int i) {
    return std::clamp((12 * noise(i + 1) - 2 * (noise(i) + noise(i + 2)) + 4) >> 3, 0, 255);
  };
  const auto blended = [&](int i) {
    return (noise(i) * (255 - noise(i + 2)) + sharpened(i) * noise(i + 2) + 127) / 255;
  };
  const Realization r = results.realize({68}, target);
  const bool good =
      matches<uint8_t>("sharp", r[0], sharpened) && matches<uint8_t>("lerp", r[1], blended) &&
      matches<uint8_t>("wrapped", r[2], [](int i) { return (noise(i) + noise(i + 2)) % 256; }) &&
      matches<int8_t>("saturated", r[3], [](int i) { return std::clamp(noise(i) - noise(i + 2), -128, 127); }) &&
      matches<uint32_t>("popcount", r[4], [](int i) { return __builtin_popcount(noise(i) * 256 + noise(i + 2)); }) &&
      matches<int>("division", r[5], [](int i) { return ((noise(i) + 5) / 7 - 19) * 100 + (noise(i) + 5) % 7; });
  return good ? 0 : 1;
}
