// A Callable takes its arguments directly, and gives an error code for each kind of bad one.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  ImageParam input(Int(16), 1, "input");
  Param<int16_t> offset("offset");
  Var x, xo, xi;
  Func shifted;
  offset.set_range(cast<int16_t>(-10), cast<int16_t>(10));
  input.dim(0).set_min(0);
  shifted(x) = input(x + 1) + offset;
  if (target.has_gpu_feature()) {
    shifted.gpu_tile(x, xo, xi, 8);
  }
  const Callable run = shifted.compile_to_callable({input, offset}, target);

  Buffer<int16_t> source = noise_image<int16_t>({21}), output(20);
  const auto function = run.make_std_function<Buffer<int16_t>, int16_t, Buffer<int16_t>>();
  bool good = holds("the call succeeds", function(source, -7, output) == halide_error_code_success);
  output.copy_to_host();
  good &= matches<int16_t>("shifted", output, [](int i) { return noise(i + 1) - 7; });

  JITUserContext quiet;
  quiet.handlers.custom_error = [](JITUserContext *, const char *) {};
  Buffer<int16_t> too_short(20), early(30);
  early.set_min(-1);
  const int16_t zero = 0, low = -11, high = 11;
  good &= holds("it is short", run(&quiet, too_short, zero, output) == halide_error_code_access_out_of_bounds) &&
          holds("its min is wrong", run(&quiet, early, zero, output) == halide_error_code_constraint_violated) &&
          holds("it is too small", run(&quiet, source, low, output) == halide_error_code_param_too_small) &&
          holds("it is too large", run(&quiet, source, high, output) == halide_error_code_param_too_large);
  return good ? 0 : 1;
}
