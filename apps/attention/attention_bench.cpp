// Checks and times one attention. See --help.
#include "attention/options.h"
#include "attention/trial.h"
#include "support/device_target.h"
#include "support/driver.h"
#include "support/timing.h"

#include <cstdio>

namespace sylvite::apps::attention {
namespace {

int run(int argc, char **argv) {
  const bool wants_check =
      std::any_of(argv, argv + argc, [](const char *flag) { return std::string_view(flag) == "--check"; });
  Problem problem;
  if (wants_check && (lacks_device() || on_simulator())) {
    problem = {.batch = 2, .heads = 2, .queries = 200, .keys = 333, .knobs = {}};
  }
  bool check_only = false, reports = false, help = false;
  Flags flags;
  add_problem_flags(flags, problem);
  flags.add_switch("check", "Verify without timing. With no GPU, this uses the simulator and smaller sizes.",
                   check_only);
  flags.add_switch("report", "Show each kernel's registers and shared memory.", reports);
  flags.add_switch("help", "Show this.", help);
  if (const std::vector<std::string> rest = flags.parse(argc, argv); !rest.empty()) {
    throw UsageError("There is no flag " + rest[0] + ".");
  }
  if (help) {
    std::printf("Checks attention against a reference in double precision, and times it.\n\n%s", flags.help().c_str());
    return 0;
  }
  check_problem(problem);
  if (!check_only && (lacks_device() || on_simulator())) {
    throw UsageError("Timing needs an NVIDIA GPU. Add --check to verify on the simulator.");
  }
  fall_back_to_simulator();
  const Callable callable = compile(problem, device_target());
  if (reports) {
    std::puts(callable.compiled_module().report().to_text().c_str());
  }
  Trial trial(problem);
  trial.run(callable);
  const double error = trial.error();
  // Twice what rounding the weights and the results explains.
  const bool is_right = error < (problem.type.is_bfloat() ? 8e-3 : 1e-3);
  std::printf("%s: error %.2g of the norm%s\n", is_right ? "ok" : "FAILED", error,
              on_simulator() ? " (simulated)" : "");
  if (is_right && !check_only) {
    AlternatingRounds rounds([&] { trial.run(callable); }, {});
    for (int round = 0; round < AlternatingRounds::default_count; round++) {
      rounds.run();
    }
    std::printf("%.1f us, %.0f TFLOP/s\n", rounds.our_seconds() * 1e6,
                trial.operations() / rounds.our_seconds() * 1e-12);
  }
  return is_right ? 0 : 1;
}

} // namespace
} // namespace sylvite::apps::attention

int main(int argc, char **argv) {
  return sylvite::apps::run_main("attention_bench", [&] { return sylvite::apps::attention::run(argc, argv); });
}
