// A dot product and an argmax, each factored with rfactor so that its parts run in parallel.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  constexpr int length = 1003;
  const Buffer<uint8_t> input = noise_image<uint8_t>({length, 2});
  const RDom r(0, length);
  const Expr term = cast<int>(widening_mul(input(r, 0), input(r, 1)));
  Func dot, best;
  dot() = 0;
  dot() += term;
  best() = Tuple(-1, 0);
  best() = Tuple(max(best()[0], term), select(best()[0] < term, r.x, best()[1]));

  Var part, lane, thread;
  RVar outer, inner, group, within;
  Func sums =
      dot.update().split(r, outer, inner, 64).split(inner, group, within, 8).rfactor({{within, lane}, {outer, part}});
  Func winners = best.update().split(r, outer, inner, 50).rfactor(outer, part);
  sums.compute_root();
  winners.compute_root();
  if (target.has_gpu_feature()) {
    sums.gpu_blocks(part).gpu_threads(lane).update().reorder(group, lane, part).gpu_blocks(part).gpu_threads(lane);
    winners.update().gpu_tile(part, thread, 8, TailStrategy::GuardWithIf);
  } else {
    sums.vectorize(lane).update().vectorize(lane).parallel(part);
    winners.update().parallel(part);
  }

  const auto product_at = [](int i) { return noise(i, 0) * noise(i, 1); };
  int winner = 0;
  for (int i = 0; i < length; i++) {
    winner = product_at(i) > product_at(winner) ? i : winner;
  }
  const Realization results = Pipeline({dot, best}).realize(std::vector<int>(), target);
  const bool good = matches<int>("dot", results[0], [&] { return total(0, length, product_at); }) &&
                    matches<int>("largest", results[1], [&] { return product_at(winner); }) &&
                    matches<int>("its place", results[2], [&] { return winner; });
  return good ? 0 : 1;
}
