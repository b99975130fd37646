// One stencil over each boundary condition, realized well outside the image.
#include "Halide.h"
#include "check.h"
#include <algorithm>

using namespace Halide;

int wrap(int i, int period) {
  return (i % period + period) % period;
}

int main() {
  const Target target = get_jit_target_from_environment();
  constexpr int width = 7, height = 5;
  const Buffer<int> image = noise_image<int>({width, height});
  const auto fold = [](int i, int period, int mirror) { return std::min(wrap(i, period), mirror - wrap(i, period)); };
  struct Case {
    const char *name;
    Func extended;
    std::function<int(int, int)> source; // Of a coordinate and the extent. Negative means outside.
  };
  const Case cases[] = {
      {"repeat_edge", BoundaryConditions::repeat_edge(image), [](int i, int n) { return std::clamp(i, 0, n - 1); }},
      {"repeat_image", BoundaryConditions::repeat_image(image), wrap},
      {"mirror_image", BoundaryConditions::mirror_image(image),
       [&](int i, int n) { return fold(i, 2 * n, 2 * n - 1); }},
      {"mirror_interior", BoundaryConditions::mirror_interior(image, {{0, width}, {0, height}}),
       [&](int i, int n) { return fold(i, 2 * n - 2, 2 * n - 2); }},
      {"constant_exterior", BoundaryConditions::constant_exterior(image, 42),
       [](int i, int n) { return i < n ? i : -1; }},
  };

  bool good = true;
  for (const Case &one : cases) {
    Var x, y, xo, yo, xi, yi;
    Func slope;
    slope(x, y) = one.extended(x + 1, y) - 2 * one.extended(x, y - 1);
    if (target.has_gpu_feature()) {
      slope.gpu_tile(x, y, xo, yo, xi, yi, 8, 4);
    } else {
      slope.vectorize(x, 4).never_partition(y);
    }
    Buffer<int> output(37, 23);
    output.set_min(-16, -9);
    slope.realize(output, target);
    output.copy_to_host();
    const auto read = [&](int i, int j) {
      const int u = one.source(i, width), v = one.source(j, height);
      return u < 0 || v < 0 ? 42 : noise(u, v);
    };
    good &= matches<int>(one.name, output, [&](int i, int j) { return read(i + 1, j) - 2 * read(i, j - 1); });
  }
  return good ? 0 : 1;
}
