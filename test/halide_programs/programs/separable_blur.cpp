// A 3x3 box blur: a sliding window on the CPU, shared memory on the GPU, and a branch for Hexagon.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  ImageParam input(UInt(16), 2, "input");
  Var x("x"), y("y"), xi("xi"), yi("yi"), strip("strip");
  Func across("across"), blur("blur");
  across(x, y) = (input(x, y) + input(x + 1, y) + input(x + 2, y)) / 3;
  blur(x, y) = (across(x, y) + across(x, y + 1) + across(x, y + 2)) / 3;

  input.set_estimates({{0, 1024}, {0, 1024}});
  blur.set_estimate(x, 0, 1022).set_estimate(y, 0, 1022).add_trace_tag("box");
  if (target.has_gpu_feature()) {
    blur.gpu_tile(x, y, xi, yi, 16, 4);
    across.compute_at(blur, x).gpu_threads(x, y);
  } else if (target.has_feature(Target::HVX)) {
    blur.hexagon().vectorize(x, 64);
    across.compute_at(blur, y).store_in(MemoryType::VTCM);
  } else {
    const int lanes = target.natural_vector_size<uint16_t>();
    blur.split(y, strip, y, 8).parallel(strip).vectorize(x, lanes).prefetch(input, y, y, 2);
    across.store_at(blur, strip).compute_at(blur, y).vectorize(x, lanes);
  }

  input.set(noise_image<uint16_t>({72, 29}));
  Buffer<uint16_t, 2> output(70, 27);
  blur.compile_jit(target);
  blur.realize(output, target);
  output.device_sync();
  output.copy_to_host();

  const auto row = [](int i, int j) { return (noise(i, j) + noise(i + 1, j) + noise(i + 2, j)) / 3; };
  const auto expected = [&](int i, int j) { return (row(i, j) + row(i, j + 1) + row(i, j + 2)) / 3; };
  return matches<uint16_t>("blur", output, expected) ? 0 : 1;
}
