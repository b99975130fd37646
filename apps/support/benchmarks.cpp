#include "support/benchmarks.h"

#include "support/flags.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

namespace sylvite::apps {
namespace {

class LineReporter : public benchmark::BenchmarkReporter {
public:
  bool ReportContext(const Context &) override { return true; }

  void ReportRuns(const std::vector<Run> &runs) override {
    for (const Run &run : runs) {
      const std::string name =
          run.run_name.function_name + (run.aggregate_name.empty() ? "" : "_" + run.aggregate_name);
      // A benchmark that stopped with an error has no time, and has said why itself.
      if (run.real_accumulated_time == 0) {
        continue;
      }
      std::printf("%-32s %10.2f %s", name.c_str(), run.GetAdjustedRealTime(), GetTimeUnitString(run.time_unit));
      for (const auto &[counter_name, counter] : run.counters) {
        std::printf("  %s=%.*g", counter_name.c_str(), counter.value < 1000 ? 3 : 6, counter.value);
      }
      std::printf("\n");
    }
  }
};

} // namespace

void run_benchmarks(std::vector<std::string> flags) {
  const bool format_is_chosen = std::any_of(
      flags.begin(), flags.end(), [](const std::string &flag) { return flag.starts_with("--benchmark_format="); });
  std::vector<char *> arguments{program_invocation_name};
  for (std::string &flag : flags) {
    arguments.push_back(flag.data());
  }
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (count > 1) {
    throw UsageError(std::string("Google Benchmark does not know '") + arguments[1] + "'.");
  }
  LineReporter reporter;
  const size_t matched = benchmark::RunSpecifiedBenchmarks(format_is_chosen ? nullptr : &reporter);
  benchmark::Shutdown();
  if (matched == 0) {
    throw UsageError("No benchmark matches --benchmark_filter.");
  }
}

} // namespace sylvite::apps
