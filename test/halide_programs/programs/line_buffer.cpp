// A sliding window in folded storage computes each value once, as a counting extern function shows.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int line_buffer_calls = 0;

extern "C" HALIDE_EXPORT_SYMBOL int counted_noise(int x, int y) {
  line_buffer_calls++;
  return noise(x, y);
}
HalideExtern_2(int, counted_noise, int, int);

int main() {
  Var x, y;
  Func source, smooth, edge;
  source(x, y) = counted_noise(x, y);
  smooth(x, y) = source(x, y - 1) + 2 * source(x, y) + source(x, y + 1);
  edge(x, y) = absd(smooth(x, y + 1), smooth(x, y - 1));
  source.store_root().compute_at(edge, y).fold_storage(y, 8);
  smooth.store_root().compute_at(edge, y);

  line_buffer_calls = 0;
  const auto smoothed = [](int i, int j) { return noise(i, j - 1) + 2 * noise(i, j) + noise(i, j + 1); };
  const auto expected = [&](int i, int j) { return std::abs(smoothed(i, j + 1) - smoothed(i, j - 1)); };
  const bool good = matches<uint32_t>("edge", edge.realize({10, 30}), expected) &&
                    holds("each source value is computed once", line_buffer_calls == 10 * 34);
  return good ? 0 : 1;
}
