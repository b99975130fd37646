// Times Sylvite itself rather than its kernels: compiling, calling and simulating. See --help.
#include "matmul/operands.h"
#include "matmul/schedules.h"
#include "support/benchmarks.h"
#include "support/device_target.h"
#include "support/flags.h"
#include "support/timing.h"

#include <benchmark/benchmark.h>

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <sstream>

namespace sylvite::apps::matmul {
namespace {

constexpr const char *usage = R"(Usage: overhead_bench [FLAGS]

  func_to_ptx       Defines the ring matmul and compiles it to PTX for sm_90.
  from_cache        Time from defining a matmul to having a Callable, in a new process that finds it in the compile
                    cache. `ratio` is that of one that finds the cache empty, over it; `cpu_ratio` is in processor time.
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

Matmul define(const std::string &name, const Problem &problem, const Target &target) {
  for (const NamedSchedule &schedule : schedules()) {
    if (schedule.name == name) {
      return schedule.define(problem, schedule.default_knobs(problem), target);
    }
  }
  throw std::runtime_error("No schedule is named " + name + ".");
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
    seconds.push_back(wall_seconds([&] { define("ring", {4096, 4096, 4096}, target).c.compile_to_ptx(target); }));
  }
  state.counters["first_ms"] = seconds.front() * 1e3;
}

struct CompileCost {
  double seconds = 0, cpu_seconds = 0;
  int64_t hits = 0;
};

// What a new process does for from_cache. Starting the GPU's context is no part of a compile.
void compile_once(const std::string &type) {
  set_cache_enabled(true);
  const Target target = device_target();
  use_device();
  const Problem problem{4096, 4096, 4096, type == "bf16" ? Precision::BF16 : Precision::F32};
  const std::clock_t start = std::clock();
  Callable multiply;
  const double seconds = wall_seconds([&] {
    const Matmul matmul = define(type == "bf16" ? "auto" : "ring", problem, target);
    multiply = matmul.c.compile_to_callable({matmul.a, matmul.b}, target);
  });
  std::cout << seconds << " " << static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC << " "
            << cache_statistics().hits << "\n";
}

CompileCost compile_in_new_process(const std::string &type, int64_t expected_hits) {
  const std::string command = "/proc/" + std::to_string(getpid()) + "/exe --compile-once " + type;
  char line[128] = "";
  if (FILE *output = popen(command.c_str(), "r")) { // NOLINT(bugprone-command-processor): the words are ours.
    line[std::fread(line, 1, sizeof line - 1, output)] = '\0';
    pclose(output);
  }
  CompileCost cost;
  if (!(std::istringstream(line) >> cost.seconds >> cost.cpu_seconds >> cost.hits) || cost.hits != expected_hits) {
    throw std::runtime_error("A new process failed, or did not use the compile cache as expected.");
  }
  return cost;
}

void from_cache(benchmark::State &state, const std::string &type) {
  std::string folder = std::filesystem::temp_directory_path() / "sylvite-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    throw std::runtime_error("There is no temporary folder for the cache.");
  }
  setenv("SYLVITE_CACHE_DIR", folder.c_str(), 1);
  unsetenv("SYLVITE_CACHE");
  std::vector<double> compile_seconds, ratios, cpu_ratios;
  while (state.KeepRunning()) {
    const CompileCost miss = compile_in_new_process(type, 0), hit = compile_in_new_process(type, 1);
    clear_cache();
    state.SetIterationTime(hit.seconds);
    compile_seconds.push_back(miss.seconds);
    ratios.push_back(miss.seconds / hit.seconds);
    cpu_ratios.push_back(miss.cpu_seconds / hit.cpu_seconds);
  }
  std::filesystem::remove(folder);
  state.counters["compile_ms"] = median(compile_seconds) * 1e3;
  state.counters["ratio"] = median(ratios);
  state.counters["cpu_ratio"] = median(cpu_ratios);
}

void simulate_matmul(benchmark::State &state) {
  const Problem problem{256, 256, 256};
  const Target target = device_target();
  const Matmul matmul = define("ring", problem, target);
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
  // Looked up once, so that the baseline is the launch alone.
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
  std::string type_to_compile;
  flags.add("compile-once", "TYPE", "For from_cache.", [&](const std::string &type) { type_to_compile = type; });
  const std::vector<std::string> benchmark_flags = flags.parse(argc, argv);
  if (wants_help) {
    std::fputs(usage, stdout);
    return 0;
  }
  fall_back_to_simulator();
  if (!type_to_compile.empty()) {
    compile_once(type_to_compile);
    return 0;
  }

  using benchmark::RegisterBenchmark;
  RegisterBenchmark("func_to_ptx", func_to_ptx)->Iterations(5)->Unit(benchmark::kMillisecond);
  for (const std::string type : {"f32", "bf16"}) {
    RegisterBenchmark(("from_cache/" + type).c_str(), from_cache, type)
        ->UseManualTime()
        ->Iterations(7)
        ->Unit(benchmark::kMillisecond);
  }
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
