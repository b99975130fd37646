// Checks and times the matmul schedules. See --help.
#include "matmul/ahead_of_time/built_in.h"
#include "matmul/operands.h"
#include "matmul/options.h"
#include "matmul/survey.h"
#include "ring_matmul.h"
#include "support/benchmarks.h"
#include "support/device_target.h"
#include "support/flags.h"
#include "support/parallel.h"
#include "support/timing.h"

#include <benchmark/benchmark.h>
#include <sylvite/sim.h>

#include <unistd.h>

#include <cstdio>
#include <memory>

namespace sylvite::apps::matmul {
namespace {

// A candidate after compiling: something to call, or the reason why there is nothing.
struct Compiled {
  Callable callable;
  KernelResources resources;
  std::string error;
  bool error_is_excused = false;
};

Compiled compile(const Problem &problem, const Candidate &candidate, const Target &target) {
  Compiled compiled;
  try {
    const Matmul matmul = candidate.schedule->define(problem, candidate.knobs, target);
    compiled.callable = matmul.c.compile_to_callable({matmul.a, matmul.b}, target);
    if (!on_simulator()) {
      // This also leaves the machine code in the driver's cache, so that the slow step runs on all cores.
      compiled.resources = kernel_resources(compiled.callable.ptx());
    }
  } catch (const Unsuitable &error) {
    compiled.error = error.what();
    compiled.error_is_excused = true;
  } catch (const CompileError &error) {
    // A sweep may stray past the hardware's limits, but a schedule's own defaults have to compile.
    compiled.error = error.what();
    compiled.error_is_excused = !candidate.is_default;
  } catch (const std::exception &error) {
    compiled.error = error.what();
  }
  return compiled;
}

// Some limits are known only at the launch, which is then refused with the same code as a kernel that faults.
bool is_over_device_limit(const std::string &error) {
  return error.find(", but this GPU allows ") != std::string::npos;
}

// Runs the candidates for one problem. Its messages go to stderr, apart from the results.
class SweepRunner {
public:
  SweepRunner(const Sweep &sweep, const Target &target, bool ahead_of_time)
      : sweep_(sweep), ahead_of_time_(ahead_of_time), operands_(sweep.problem), compiled_(sweep.candidates.size()) {
    const Problem &problem = ahead_of_time ? built_in_problem : sweep.problem;
    parallel_for(static_cast<int64_t>(compiled_.size()),
                 [&](int64_t i) { compiled_[i] = compile(problem, sweep.candidates[i], target); });
  }

  const Sweep &sweep() const { return sweep_; }
  const KernelResources &resources(size_t index) const { return compiled_[index].resources; }

  // Runs a candidate once. Empty if its result is right; otherwise the message, which has been printed.
  std::string check(size_t index) {
    const Compiled &compiled = compiled_[index];
    std::string error = compiled.error;
    bool is_excused = compiled.error_is_excused;
    if (error.empty()) {
      try {
        error = operands_.check(launch(index));
      } catch (const std::exception &exception) {
        error = exception.what();
        is_excused = !sweep_.candidates[index].is_default && is_over_device_limit(error);
      }
    }
    if (error.empty()) {
      passed_++;
      return "";
    }
    failed_ += is_excused ? 0 : 1;
    error = (is_excused ? "skipped: " : "FAILED: ") + error;
    std::fprintf(stderr, "%-32s %s\n", sweep_.candidates[index].name.c_str(), error.c_str());
    return error;
  }

  void time(size_t index, benchmark::State &state) {
    if (const std::string error = check(index); !error.empty()) {
      state.SkipWithError(error.c_str());
      return;
    }
    const Launch rival = ahead_of_time_ ? launch_jit(index) : baseline();
    AlternatingRounds rounds(launch(index), rival);
    while (state.KeepRunning()) {
      state.SetIterationTime(rounds.run());
    }
    const double teraoperations = sweep_.problem.operations() * 1e-12;
    state.counters[rate_unit()] = teraoperations / rounds.our_seconds();
    state.counters["registers"] = resources(index).registers;
    state.counters["local_bytes"] = resources(index).local_bytes;
    if (rival) {
      state.counters["ratio"] = rounds.speed_ratio();
      state.counters[ahead_of_time_ ? "JIT" : "cuBLAS"] = teraoperations / rounds.baseline_seconds();
    }
    note_score(index, rounds);
  }

  // Times every candidate, with a line of progress in place of their figures.
  void tune() {
    double best_seconds = 0;
    for (size_t i = 0; i < compiled_.size(); i++) {
      std::fprintf(stderr, "Tuning %s: %zu of %zu%c", to_string(sweep_.problem).c_str(), i + 1, compiled_.size(),
                   isatty(STDERR_FILENO) ? '\r' : '\n');
      if (!check(i).empty()) {
        continue;
      }
      AlternatingRounds rounds(launch(i), baseline());
      for (int round = 0; round < AlternatingRounds::default_count; round++) {
        rounds.run();
      }
      best_seconds = note_score(i, rounds) ? rounds.our_seconds() : best_seconds;
    }
    if (best_) {
      std::printf("Best for %s: %s\n  %.2f us  %s=%.3g", to_string(sweep_.problem).c_str(), flags_of(*best_).c_str(),
                  best_seconds * 1e6, rate_unit(), sweep_.problem.operations() * 1e-12 / best_seconds);
      baseline() ? std::printf("  ratio=%.3g\n", best_score_) : std::printf("\n");
    }
  }

  // Sums up, and says whether all went well.
  bool finish() const {
    if (best_ && passed_ > 1) {
      std::fprintf(stderr, "Fastest: %s\n", best_->name.c_str());
    }
    if (passed_ + failed_ == 0) {
      std::fprintf(stderr, "No schedule could run %s.\n", to_string(sweep_.problem).c_str());
    }
    return passed_ > 0 && failed_ == 0;
  }

private:
  const char *rate_unit() const { return sweep_.problem.precision == Precision::I8 ? "TOP/s" : "TFLOP/s"; }

  // Whether this is the best so far.
  bool note_score(size_t index, const AlternatingRounds &rounds) {
    const double score = ahead_of_time_ || baseline() ? rounds.speed_ratio() : 1 / rounds.our_seconds();
    if (score <= best_score_) {
      return false;
    }
    best_score_ = score;
    best_ = &sweep_.candidates[index];
    return true;
  }

  Launch launch(size_t index) {
    if (!ahead_of_time_) {
      return launch_jit(index);
    }
    return [this] {
      if (const int code = ring_matmul(operands_.a(), operands_.b(), operands_.c())) {
        throw RuntimeError(sylvite_last_error(), code);
      }
    };
  }

  Launch launch_jit(size_t index) {
    return [this, index] { compiled_[index].callable(operands_.a(), operands_.b(), operands_.c()); };
  }

  // Empty without a cuBLAS that takes this problem.
  const Launch &baseline() {
    if (baseline_is_known_ || !cublas::available()) {
      return baseline_;
    }
    baseline_is_known_ = true;
    const cublas::Gemm gemm = operands_.as_gemm();
    if (!cublas::launch(gemm)) {
      std::fprintf(stderr, "cuBLAS does not support %s, so there is no ratio.\n", to_string(sweep_.problem).c_str());
      return baseline_;
    }
    baseline_ = [gemm] { cublas::launch(gemm); };
    if (const std::string errors = operands_.check(baseline_); !errors.empty()) {
      std::fprintf(stderr, "cuBLAS's result is outside the tolerance that ours is held to: %s\n", errors.c_str());
    }
    return baseline_;
  }

  const Sweep &sweep_;
  bool ahead_of_time_;
  Operands operands_;
  std::vector<Compiled> compiled_;
  Launch baseline_;
  bool baseline_is_known_ = false;
  int passed_ = 0;
  int failed_ = 0;
  const Candidate *best_ = nullptr;
  double best_score_ = 0;
};

void print_check(const Candidate &candidate, const KernelResources &resources, bool show_counts) {
  if (!on_simulator()) {
    std::printf("%-32s ok  local_bytes=%d  registers=%d\n", candidate.name.c_str(), resources.local_bytes,
                resources.registers);
    return;
  }
  std::printf("%-32s ok (simulated)\n", candidate.name.c_str());
  if (show_counts) {
    std::printf("%s\n", SYLVITE_CU_FUNCTION(sylvite_sim_counts_table)());
  }
}

bool check_all(const Options &options, const Target &target) {
  bool ok = true;
  for (const Sweep &sweep : options.sweeps) {
    SweepRunner runner(sweep, target, options.ahead_of_time);
    for (size_t i = 0; i < sweep.candidates.size(); i++) {
      if (options.show_counts) {
        SYLVITE_CU_FUNCTION(sylvite_sim_reset_counts)();
      }
      if (runner.check(i).empty()) {
        print_check(sweep.candidates[i], runner.resources(i), options.show_counts);
      }
    }
    ok &= runner.finish();
  }
  return ok;
}

bool time_all(const Options &options, const Target &target) {
  if (!options.ahead_of_time && !cublas::available()) {
    std::fprintf(stderr, "cuBLAS was not found, so there are no ratios. Put libcublas.so.13 on LD_LIBRARY_PATH.\n");
  }
  bool ok = true;
  // Benchmarks run in the order registered, so only one problem's matrices need exist at a time.
  std::unique_ptr<SweepRunner> runner;
  const auto finish_sweep = [&] {
    ok &= !runner || runner->finish();
    runner.reset();
  };
  for (const Sweep &sweep : options.sweeps) {
    for (size_t i = 0; i < sweep.candidates.size(); i++) {
      const auto body = [&, i](benchmark::State &state) {
        if (!runner || &runner->sweep() != &sweep) {
          finish_sweep();
          runner = std::make_unique<SweepRunner>(sweep, target, options.ahead_of_time);
        }
        runner->time(i, state);
      };
      benchmark::RegisterBenchmark(sweep.candidates[i].name.c_str(), body)
          ->UseManualTime()
          ->Iterations(AlternatingRounds::default_count)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  run_benchmarks(options.benchmark_flags);
  finish_sweep();
  return ok;
}

bool tune_all(const Options &options, const Target &target) {
  bool ok = true;
  for (const Sweep &sweep : options.sweeps) {
    SweepRunner runner(sweep, target, false);
    runner.tune();
    ok &= runner.finish();
  }
  return ok;
}

void choose_device(const Options &options) {
  if (!options.check_only && lacks_device()) {
    throw std::runtime_error("Timing needs an NVIDIA GPU and its driver, and none was found. Add --check to verify "
                             "the schedules on the simulator.");
  }
  fall_back_to_simulator();
  if (on_simulator() && !options.check_only) {
    throw UsageError("The simulator (SYLVITE_DEVICE=sim) reports no times. Add --check.");
  }
  if (options.show_counts && !on_simulator()) {
    throw UsageError("--counts come from the simulator. Set SYLVITE_DEVICE=sim.");
  }
}

int run(int argc, char **argv) {
  const Options options = parse_options(argc, argv);
  if (!options.help.empty()) {
    std::fputs(options.help.c_str(), stdout);
    return 0;
  }
  choose_device(options);
  // Every failure is thrown and reported here, so the runtime need not print it too.
  sylvite_set_error_handler([](void *, const char *) {});
  const Target target = device_target();
  std::fprintf(stderr, "%s, sm_%d\n", device_name().c_str(), target.get_cuda_capability_lower_bound());
  benchmark::AddCustomContext("gpu", device_name());
  const bool ok = !options.surveyed.empty() ? survey(options.surveyed, target, options.check_only)
                  : options.check_only      ? check_all(options, target)
                  : options.tunes           ? tune_all(options, target)
                                            : time_all(options, target);
  return ok ? 0 : 1;
}

} // namespace
} // namespace sylvite::apps::matmul

int main(int argc, char **argv) {
  return sylvite::apps::run_main("matmul_bench", [&] { return sylvite::apps::matmul::run(argc, argv); });
}
