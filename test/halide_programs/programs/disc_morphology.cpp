// Inline reductions over a disc, which where() cuts out of a square.
#include "Halide.h"
#include "check.h"
#include <algorithm>

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  const Buffer<uint8_t> image = noise_image<uint8_t>({20, 14});
  Param<int> radius;
  RDom disc(-radius, 2 * radius + 1, -radius, 2 * radius + 1);
  disc.where(disc.x * disc.x + disc.y * disc.y <= radius * radius);
  Var x, y, xi, yi;
  const Func clamped = BoundaryConditions::repeat_edge(image);
  const Expr near = clamped(x + disc[0], y + disc[1]);
  const Tuple brightest = argmax(disc, near);
  Func features;
  features(x, y) = {maximum(near) - minimum(near), brightest[0] + 10 * brightest[1], product(near | 1),
                    sum(cast<int>(near))};
  if (target.has_gpu_feature()) {
    features.gpu_tile(x, y, xi, yi, 4, 4);
  } else {
    features.vectorize(x, 4);
  }

  radius.set(2);
  const Realization r = features.realize({20, 14}, target);
  const auto feature = [](int which) {
    return [which](int i, int j) {
      int low = 255, high = -1, place = 0, odd_product = 1, added = 0;
      for (int n = 0; n < 25; n++) {
        const int u = n % 5 - 2, v = n / 5 - 2, value = noise(std::clamp(i + u, 0, 19), std::clamp(j + v, 0, 13));
        if (u * u + v * v <= 4) {
          place = value > high ? u + 10 * v : place;
          low = std::min(low, value);
          high = std::max(high, value);
          odd_product = odd_product * (value | 1) % 256;
          added += value;
        }
      }
      const int all[] = {high - low, place, odd_product, added};
      return all[which];
    };
  };
  const bool good = matches<uint8_t>("range", r[0], feature(0)) && matches<int>("argmax", r[1], feature(1)) &&
                    matches<uint8_t>("product", r[2], feature(2)) && matches<int>("sum", r[3], feature(3));
  return good ? 0 : 1;
}
