// Asks a pyramid what input it needs, supplies that, and realizes two levels at once.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int level_at(int level, int x, int y) {
  return level == 0 ? noise(x, y) : level_at(level - 1, 2 * x - 1, 2 * y) + level_at(level - 1, 2 * x + 1, 2 * y + 1);
}

int main() {
  const Target target = get_jit_target_from_environment();
  ImageParam input(Int(32), 2);
  Var x, y, xi, yi;
  Func levels[4];
  levels[0](_) = input(_);
  for (int n = 1; n < 4; n++) {
    levels[n](x, y) = levels[n - 1](2 * x - 1, 2 * y) + levels[n - 1](2 * x + 1, 2 * y + 1);
    levels[n].compute_root();
    if (target.has_gpu_feature()) {
      levels[n].gpu_tile(x, y, xi, yi, 4, 4, TailStrategy::GuardWithIf);
    }
  }

  levels[3].infer_input_bounds({5, 3}, target);
  Buffer<int> needed = input.get();
  bool good = holds("the columns are -7 to 39", needed.dim(0).min() == -7 && needed.dim(0).extent() == 47) &&
              holds("the rows are 0 to 23", needed.dim(1).min() == 0 && needed.dim(1).extent() == 24);
  needed.for_each_element([&](int i, int j) { needed(i, j) = noise(i, j); });

  Func doubled = lambda(x, y, 2 * levels[2](x, y));
  Buffer<int> top(5, 3), middle(8, 6);
  Pipeline({levels[3], doubled}).realize({top, middle}, target);
  top.copy_to_host();
  good &= matches<int>("top", top, [](int i, int j) { return level_at(3, i, j); }) &&
          matches<int>("middle", middle, [](int i, int j) { return 2 * level_at(2, i, j); });
  return good ? 0 : 1;
}
