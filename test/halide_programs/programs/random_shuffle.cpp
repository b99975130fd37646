// Random numbers, a racing scatter through a permutation, and a C function supplied to the pipeline.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int permuted(int i) {
  return (i * 37 + 11) % 256;
}

extern "C" int supplied_permutation(int);
HalidePureExtern_1(int, supplied_permutation, int);

int main() {
  const Target target = get_jit_target_from_environment();
  Var x, xi;
  const RDom r(0, 256);
  Func uniform, place, shuffled, kept;
  uniform(x) = random_float();
  place(x) = supplied_permutation(x);
  shuffled(x) = -1.0f;
  shuffled(unsafe_promise_clamped(place(r), 0, 255)) = uniform(r);
  kept(x) = select(x < 256, likely(uniform(x)), 0.0f);
  uniform.compute_root();
  place.compute_root();
  if (target.has_gpu_feature()) {
    RVar block, thread;
    uniform.gpu_tile(x, xi, 32);
    shuffled.update().allow_race_conditions().gpu_tile(r, block, thread, 32);
  } else {
    shuffled.update().allow_race_conditions().parallel(r, 64);
  }

  Pipeline pipeline({shuffled, kept});
  pipeline.set_jit_externs({{"supplied_permutation", JITExtern(permuted)}});
  Realization results = pipeline.realize({256}, target.with_feature(Target::LargeBuffers));
  const Buffer<float> after = results[0], before = results[1];
  const double mean = total(0, 256, [&](int i) { return before(i); }) / 256;
  const double variance = total(0, 256, [&](int i) { return (before(i) - mean) * (before(i) - mean); }) / 256;
  const bool good = matches<float>("before", before, [&](int i) { return after(permuted(i)); }) &&
                    matches<float>(
                        "in range", before, [] { return 0.5; }, 0.5) &&
                    holds("they look uniform", std::fabs(mean - 0.5) < 0.1 && std::fabs(variance - 1.0 / 12) < 0.03);
  return good ? 0 : 1;
}
