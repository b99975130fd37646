// Two gradients share their loops through compute_with, and one reads a clone of their source.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Buffer<int> input = noise_image<int>({34, 20});
  Var x("x"), y("y"), row("row"), yi("yi");
  Func level("level"), dx("dx"), dy("dy"), energy("energy");
  level(x, y) = input(x, y) / 2;
  dx(x, y) = level(x + 1, y) - level(x, y);
  dy(x, y) = level(x, y + 1) - level(x, y);
  energy(x, y) = dx(x, y) * dx(x, y + 1) + dy(x, y) * dy(x + 1, y);

  LoopLevel strip;
  dx.compute_at(strip).vectorize(x, 4);
  dy.compute_at(strip).vectorize(x, 4).compute_with(dx, y);
  level.compute_root().align_storage(x, 16);
  level.clone_in(dy).compute_at(strip).reorder_storage(y, x);
  energy.rename(y, row).split(row, row, yi, 6).parallel(row);
  strip.set(LoopLevel(energy, row));

  const auto across = [](int i, int j) { return noise(i + 1, j) / 2 - noise(i, j) / 2; };
  const auto down = [](int i, int j) { return noise(i, j + 1) / 2 - noise(i, j) / 2; };
  const auto expected = [&](int i, int j) { return across(i, j) * across(i, j + 1) + down(i, j) * down(i + 1, j); };
  return matches<int>("energy", energy.realize({33, 19}), expected) ? 0 : 1;
}
