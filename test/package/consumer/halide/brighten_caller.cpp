// Calls both of the generator's libraries from C++.
#include "brighten.h"
#include "brighten_gpu.h"

#include "HalideBuffer.h"
#include "halide_benchmark.h"

#include <cstdio>

using Halide::Runtime::Buffer;

int main() {
  Buffer<uint8_t, 2> input(50, 20), on_cpu(50, 20), on_gpu(50, 20);
  input.fill(90);
  input.set_host_dirty();
  int calls = 0;
  Halide::Tools::benchmark(2, 3, [&] { calls += brighten(input, 5, on_cpu) == halide_error_code_success; });
  const Halide::Tools::BenchmarkResult result =
      Halide::Tools::benchmark([&] { brighten(input, 5, on_cpu); }, {.min_time = 0, .max_time = 0});
  if (brighten_gpu(nullptr, input, 5, on_gpu) != 0 || on_gpu.copy_to_host() != 0) {
    return 1;
  }
  std::printf("The corners are %d and %d\n", on_cpu(0, 0), on_gpu(0, 0));
  return calls == 6 && result.samples >= 3 && on_cpu.all_equal(95) && on_gpu(0, 0) == 65 && on_gpu(1, 0) == 95 ? 0 : 1;
}
