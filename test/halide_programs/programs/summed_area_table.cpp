// Two scans in place over undef make a summed-area table, which then gives box sums.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  Buffer<int> table = noise_image<int>({24, 18});
  Var x, y, xi, yi;
  const RDom column(1, table.width() - 1), row(1, table.height() - 1);
  Func integral, box;
  integral(x, y) = undef<int>();
  integral(column, y) += integral(column - 1, y);
  integral(x, row) += integral(x, row - 1);
  box(x, y) = table(x + 3, y + 3) - table(x, y + 3) - table(x + 3, y) + table(x, y);
  if (target.has_gpu_feature()) {
    integral.update(0).gpu_tile(y, yi, 8, TailStrategy::GuardWithIf);
    integral.update(1).gpu_tile(x, xi, 8);
  } else {
    integral.update(0).unscheduled();
    integral.update(1).reorder(x, row).vectorize(x, 8);
  }
  integral.realize(table, target);
  table.copy_to_host();

  const auto expected = [](int i, int j) {
    return total(j + 1, 3, [&](int v) { return total(i + 1, 3, [&](int u) { return noise(u, v); }); });
  };
  return matches<int>("box", box.realize({21, 15}, target), expected) ? 0 : 1;
}
