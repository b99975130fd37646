// One pipeline specialized for planar and interleaved images, which refuses any other layout.
#include "Halide.h"
#include "check.h"

using namespace Halide;

std::string last_error;

void keep_error(JITUserContext * /*context*/, const char *message) {
  last_error = message;
}

int main() {
  const Target target = get_jit_target_from_environment();
  ImageParam input(UInt(8), 3);
  Param<bool> swaps("swaps");
  Var x, y, c, xi, yi;
  Func output;
  const Expr swapped = mux(c, {input(x, y, 2), input(x, y, 1), input(x, y, 0)});
  output(x, y, c) = saturating_add(select(swaps, swapped, input(x, y, c)), cast<uint8_t>(input.channels() * 20));

  input.dim(0).set_stride(Expr());
  output.output_buffer().dim(0).set_stride(Expr());
  output.bound(c, 0, 3).reorder(c, x, y).unroll(c);
  if (target.has_gpu_feature()) {
    output.specialize(input.dim(0).stride() == 1).gpu_tile(x, y, xi, yi, 8, 2);
    output.specialize(input.dim(0).stride() == 3).gpu_tile(x, xi, 16);
  } else {
    output.specialize(input.dim(0).stride() == 1).vectorize(x, 16).specialize(swaps).parallel(y);
    output.specialize(input.dim(0).stride() == 3).vectorize(x, 8);
  }
  output.specialize_fail("neither planar nor interleaved");
  output.jit_handlers().custom_error = keep_error;

  const Buffer<uint8_t> planar = noise_image<uint8_t>({21, 6, 3});
  Buffer<uint8_t> interleaved = Buffer<uint8_t>::make_interleaved(21, 6, 3);
  Buffer<uint8_t> result = Buffer<uint8_t>::make_interleaved(21, 6, 3);
  interleaved.copy_from(planar);
  bool good = true;
  for (const Buffer<uint8_t> &source : {planar, interleaved}) {
    for (const bool swap : {false, true}) {
      input.set(source);
      swaps.set(swap);
      output.realize(result, target);
      result.copy_to_host();
      good &= matches<uint8_t>("output", result,
                               [&](int i, int j, int k) { return std::min(255, noise(i, j, swap ? 2 - k : k) + 60); });
    }
  }
  input.set(Buffer<uint8_t>::make_interleaved(21, 6, 4).fill(0));
  output.realize(result, target);
  good &= holds("four channels are refused", last_error.find("neither planar") != std::string::npos);
  return good ? 0 : 1;
}
