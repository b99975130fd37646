// Iterates a complex map in a Tuple, and finds with argmin the step at which each point escapes.
#include "Halide.h"
#include "check.h"

using namespace Halide;

// In 1/256ths, so that every device gives the same answer.
struct Complex {
  Complex(Expr real, Expr imaginary) : real(std::move(real)), imaginary(std::move(imaginary)) {}
  Complex(const FuncRef &call) : Complex(call[0], call[1]) {}
  operator Tuple() const { return {real, imaginary}; }

  Expr real, imaginary;
};

int reference(int x, int y) {
  int real = 0, imaginary = 0;
  for (int step = 0; step <= 12; step++) {
    if (real * real + imaginary * imaginary >= 4 << 16) {
      return step;
    }
    const int next = ((real * real - imaginary * imaginary) >> 8) + x * 24 - 512;
    imaginary = ((2 * real * imaginary) >> 8) + y * 32 - 256;
    real = next;
  }
  return 0;
}

int main() {
  const Target target = get_jit_target_from_environment();
  Var x, y, t, xi, yi;
  const RDom step(1, 12), all(0, 13);
  Func orbit, escape;
  orbit(x, y, t) = Complex(0, 0);
  const Complex z = orbit(x, y, step - 1);
  orbit(x, y, step) = Complex(clamp(((z.real * z.real - z.imaginary * z.imaginary) >> 8) + x * 24 - 512, -4096, 4096),
                              clamp(((2 * z.real * z.imaginary) >> 8) + y * 32 - 256, -4096, 4096));
  const Complex at = orbit(x, y, all);
  escape(x, y) = argmin(at.real * at.real + at.imaginary * at.imaginary < (4 << 16))[0];

  if (target.has_gpu_feature()) {
    escape.gpu_tile(x, y, xi, yi, 8, 4);
    orbit.compute_at(escape, xi);
  } else {
    escape.parallel(y);
    orbit.compute_at(escape, y).reorder_storage(t, x, y);
  }
  return matches<int>("escape", escape.realize({30, 17}, target), reference) ? 0 : 1;
}
