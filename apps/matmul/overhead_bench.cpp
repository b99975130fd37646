// Times Sylvite itself rather than its kernels: compiling, calling and simulating. See --help.
#include "matmul/operands.h"
#include "matmul/schedules.h"
#include "support/benchmarks.h"
#include "support/device_target.h"
#include "support/flags.h"
#include "support/timing.h"

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdio>

namespace sylvite::apps::matmul {
namespace {

constexpr const char *usage = R"(Usage: overhead_bench [FLAGS]

  func_to_ptx       Defines the ring matmul and compiles it to PTX for sm_90.
On a GPU:
  warm_callable     Host time of a call to a tiny pipeline. `ratio` is its cost over a bare cuLaunchKernel's.
  warm_realize      The same, through Func::realize.
With no GPU, or with SYLVITE_DEVICE=sim:
  simulate_matmul   Simulates the ring matmul at 256x256x256, with all checks on.

Google Benchmark's flags work, such as --benchmark_filter=warm.
)";

// What the tiny pipeline does, written by hand.
constexpr const char *bare_kernel_ptx = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry bare(.param .u64 input, .param .u64 output) {
  .reg .b64 %input, %output, %offset;
  .reg .b32 %thread, %value;
  ld.param.u64 %input, [input];
  ld.param.u64 %output, [output];
  mov.u32 %thread, %tid.x;
  mul.wide.u32 %offset, %thread, 4;
  add.u64 %input, %input, %offset;
  add.u64 %output, %output, %offset;
  ld.global.u32 %value, [%input];
  add.s32 %value, %value, 1;
  st.global.u32 [%output], %value;
  ret;
}
)";
constexpr int tiny_size = 32;

Matmul define_ring(const Problem &problem, const Target &target) {
  for (const Schedule &schedule : schedules()) {
    if (schedule.name == "ring") {
      return schedule.define(problem, schedule.default_knobs(problem), target);
    }
  }
  throw std::runtime_error("No schedule is named ring.");
}

template <class Body>
double wall_seconds(const Body &body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void func_to_ptx(benchmark::State &state) {
  const Target target("host-cuda-cuda_capability_90");
  std::vector<double> seconds;
  while (state.KeepRunning()) {
    seconds.push_back(wall_seconds([&] { define_ring({4096, 4096, 4096}, target).c.compile_to_ptx(target); }));
  }
  state.counters["first_ms"] = seconds.front() * 1e3;
}

void simulate_matmul(benchmark::State &state) {
  const Problem problem{256, 256, 256};
  const Target target = device_target();
  const Matmul matmul = define_ring(problem, target);
  const Callable multiply = matmul.c.compile_to_callable({matmul.a, matmul.b}, target);
  Operands operands(problem);
  const auto run = [&] {
    multiply(operands.a(), operands.b(), operands.c());
    SYLVITE_CU(cuCtxSynchronize);
  };
  while (state.KeepRunning()) {
    const std::string errors = operands.check([&] { state.SetIterationTime(wall_seconds(run)); });
    if (!errors.empty()) {
      throw std::runtime_error("The simulated matmul is wrong: " + errors);
    }
  }
}

// Host seconds per call. The calls are too few to fill the driver's queue, which would make them wait for the GPU.
double host_seconds(const Launch &launch) {
  constexpr int calls = 200;
  SYLVITE_CU(cuCtxSynchronize);
  const double seconds = wall_seconds([&] {
    for (int i = 0; i < calls; i++) {
      launch();
    }
  });
  return seconds / calls;
}

void compare_with_bare_launch(benchmark::State &state, const Launch &ours) {
  const DeviceMemory memory(sizeof(int) * 2 * tiny_size);
  CUdeviceptr input = memory.address();
  CUdeviceptr output = input + sizeof(int) * tiny_size;
  void *arguments[] = {&input, &output};
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  SYLVITE_CU(cuModuleLoadData, &module, bare_kernel_ptx);
  SYLVITE_CU(cuModuleGetFunction, &kernel, module, "bare");
  // Looked up once, so that the yardstick is the launch alone.
  auto *launch_kernel = SYLVITE_CU_FUNCTION(cuLaunchKernel);
  const Launch bare = [&] {
    check_cuda(launch_kernel(kernel, 1, 1, 1, tiny_size, 1, 1, 0, nullptr, arguments, nullptr), "cuLaunchKernel");
  };

  ours();
  bare();
  std::vector<double> bare_seconds;
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    const double seconds = host_seconds(ours);
    state.SetIterationTime(seconds);
    bare_seconds.push_back(host_seconds(bare));
    ratios.push_back(seconds / bare_seconds.back());
  }
  state.counters["bare_us"] = median(bare_seconds) * 1e6;
  state.counters["ratio"] = median(ratios);
  SYLVITE_CU(cuCtxSynchronize);
  SYLVITE_CU(cuModuleUnload, module);
}

void warm_call(benchmark::State &state, bool through_realize) {
  ImageParam input(Int(32), 1, "input");
  Func increment("increment");
  const Var x("x"), thread("thread");
  increment(x) = input(x) + 1;
  increment.gpu_tile(x, thread, tiny_size);

  const Target target = device_target();
  Buffer<int> from(tiny_size), to(tiny_size);
  from.fill(41);
  if (through_realize) {
    input.set(from);
    compare_with_bare_launch(state, [&] { increment.realize(to, target); });
  } else {
    const Callable callable = increment.compile_to_callable({input}, target);
    compare_with_bare_launch(state, [&] { callable(from, to); });
  }
  if (!to.all_equal(42)) {
    throw std::runtime_error("The tiny pipeline's result is wrong.");
  }
}

int run(int argc, char **argv) {
  bool wants_help = false;
  Flags flags;
  flags.add_switch("help", "Show this.", wants_help);
  const std::vector<std::string> benchmark_flags = flags.parse(argc, argv);
  if (wants_help) {
    std::fputs(usage, stdout);
    return 0;
  }
  fall_back_to_simulator();

  using benchmark::RegisterBenchmark;
  RegisterBenchmark("func_to_ptx", func_to_ptx)->Iterations(5)->Unit(benchmark::kMillisecond);
  if (on_simulator()) {
    RegisterBenchmark("simulate_matmul", simulate_matmul)
        ->UseManualTime()
        ->Iterations(3)
        ->Unit(benchmark::kMillisecond);
  } else {
    for (const bool through_realize : {false, true}) {
      RegisterBenchmark(through_realize ? "warm_realize" : "warm_callable", warm_call, through_realize)
          ->UseManualTime()
          ->Iterations(101)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  run_benchmarks(benchmark_flags);
  return 0;
}

} // namespace
} // namespace sylvite::apps::matmul

int main(int argc, char **argv) {
  return sylvite::apps::run_main("overhead_bench", [&] { return sylvite::apps::matmul::run(argc, argv); });
}
