// Compiles a pipeline ahead of time without a generator, for names_test.cpp to call.
#include "Halide.h"

using namespace Halide;

int main() {
  ImageParam input(Int(32), 1, "input");
  Param<int> factor("factor");
  const Var x;
  Func differences;
  differences(x) = (input(x + 1) - input(x)) * factor;
  differences.vectorize(x, 4);
  // No optional instructions, so that the tests run on any machine.
  const Target host = get_host_target();
  differences.compile_to_static_library("scaled_differences", {input, factor}, "scaled_differences",
                                        Target(host.os, host.arch, host.bits));
  return 0;
}
