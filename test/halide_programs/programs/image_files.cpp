// Saves an image, loads it as floats, inverts it, and saves and loads the result.
#include "Halide.h"
#include "check.h"
#include "halide_image_io.h"
#include <unistd.h>

using namespace Halide;
using namespace Halide::Tools;

int main() {
  const Target target = get_jit_target_from_environment();
  const std::string path = "image_files_" + std::to_string(getpid()) + ".png";
  Buffer<uint8_t> original = noise_image<uint8_t>({17, 11, 3});
  save_image(original, path);

  const Buffer<float> input = load_and_convert_image(path);
  Var x, y, xi, yi;
  Func negative;
  negative(x, y, _) = 1 - input(x, y, _);
  if (target.has_gpu_feature()) {
    negative.gpu_tile(x, y, xi, yi, 8, 8);
  }
  Buffer<float> output = negative.realize({input.width(), input.height(), input.channels()}, target);
  convert_and_save_image(*output.get(), path);

  const Buffer<float> saved = load_and_convert_image(path);
  std::remove(path.c_str());
  return matches<float>(
             "negative", saved, [](int i, int j, int c) { return 1 - noise(i, j, c) / 255.0; }, 1e-4)
             ? 0
             : 1;
}
