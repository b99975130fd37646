// Crops, slices and other views of a Buffer share its memory, as inputs and as outputs.
#include "Halide.h"
#include "HalideBuffer.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  ImageParam input(Int(32), 2);
  Var x, y, xi, yi;
  Func doubled;
  doubled(x, y) = 2 * input(x, y);
  input.dim(0).set_stride(Expr());
  if (target.has_gpu_feature()) {
    doubled.gpu_tile(x, y, xi, yi, 2, 2);
  }

  const Buffer<int> volume = noise_image<int>({8, 8, 3});
  Buffer<int> plane = volume.sliced(2, 1);
  plane.transpose(0, 1);
  plane.translate({100, -3});
  input.set(plane);
  const auto moved = [](int i, int j) { return 2 * noise(j + 3, i - 100, 1); };

  Buffer<int> canvas(8, 8);
  canvas.set_min(100, -3);
  canvas.fill(-1);
  Buffer<int> window = canvas.get()->cropped({{102, 5}, {-1, 4}});
  doubled.realize(window, target);
  window.copy_to_host();
  bool good = matches<int>("canvas", canvas, [&](int i, int j) { return window.contains(i, j) ? moved(i, j) : -1; });

  Buffer<int> line = window.copy();
  line.slice(1, 0);
  line.crop(0, 103, 3);
  line.embed(0, 7);
  canvas.fill(0);
  good &= holds("embed adds a dimension", line.dimensions() == 2 && line.dim(0).min() == 7 && line.width() == 1) &&
          matches<int>("a copy", line, [&](int /*i*/, int j) { return moved(j, 0); });

  int storage[6] = {1, 2, 3, 4, 5, 6};
  Runtime::Buffer<int> wrapped(storage, 3, 2), tens(3, 2);
  tens.for_each_element([&](int i, int j) { tens(i, j) = 10 * j; });
  wrapped.for_each_value([](int &value, int added) { value += added; }, tens);
  wrapped.data()[0] = 50;
  wrapped.set_host_dirty();
  input.set(Buffer<int>(*wrapped.raw_buffer()));
  good &= matches<int>("wrapped", doubled.realize({3, 2}, target),
                       [](int i, int j) { return i + j == 0 ? 100 : 2 * (i + 1 + 13 * j); });

  Buffer<int> scalar = Buffer<int>::make_scalar();
  lambda(input(2, 1) + input.width() * input.height()).realize(scalar, target);
  return good && holds("a scalar is filled", scalar() == 22) ? 0 : 1;
}
