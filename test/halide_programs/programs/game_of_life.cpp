// Conway's game on a torus: one compiled step, run many times between two buffers.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  constexpr int size = 12;
  ImageParam board(Bool(), 2);
  Var x, y, xi, yi;
  const RDom near(-1, 3, -1, 3);
  Func torus = BoundaryConditions::repeat_image(board), next;
  const Expr count = sum(cast<uint8_t>(torus(x + near.x, y + near.y)));
  next(x, y) = count == 3 || (count == 4 && torus(x, y));
  if (target.has_gpu_feature()) {
    next.gpu_tile(x, y, xi, yi, 4, 4);
    torus.in().compute_at(next, x).gpu_threads(_0, _1);
  } else {
    next.vectorize(x, 4);
    torus.in().store_root().compute_at(next, y);
  }

  const auto glider = [](int i, int j) { return j < 3 && i < 3 && (j == 2 || i == j + 1); };
  Buffer<bool> now(size, size), later(size, size);
  now.for_each_element([&](int i, int j) { now(i, j) = glider(i, j); });
  // It moves one cell down and right in four steps, so after 44 it lies across the corner.
  for (int step = 0; step < 44; step++) {
    board.set(now);
    next.realize(later, target);
    std::swap(now, later);
  }
  now.copy_to_host();
  return matches<bool>("board", now, [&](int i, int j) { return glider((i + 1) % size, (j + 1) % size); }) ? 0 : 1;
}
