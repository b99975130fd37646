// Compiles ever longer straight-line kernels over 128 accumulators, to show that they stay in registers and that the
// compiler's time grows in proportion.
#include "support/device_target.h"
#include "support/driver.h"
#include "support/flags.h"

#include <sylvite/sylvite.h>

#include <array>
#include <cmath>
#include <cstdio>

namespace sylvite::apps {
namespace {

constexpr int accumulators = 128, threads = 32;
constexpr float step = 1e-3F;

/// The accumulator that an update adds a little of to the next in turn.
template <class Number>
Number partner(const Number &update) {
  return (update * 37 + update / accumulators + 11) % accumulators;
}

Callable compile_kernel(int updates, const Target &target) {
  const ImageParam input(Float(32), 2, "input");
  const Param<float> share("share");
  const Var t("t"), i("i"), thread("thread");
  const RDom r(0, updates);
  Func sums("sums"), out("out");
  sums(t, i) = input(t, i);
  sums(t, r % accumulators) += share * sums(t, partner<Expr>(r));
  out(t, i) = sums(t, i);
  out.bound(t, 0, threads).bound(i, 0, accumulators).reorder(i, t).unroll(i).gpu_tile(t, thread, threads);
  sums.compute_at(out, thread).store_in(MemoryType::Register).unroll(i).update().unroll(r);
  return out.compile_to_callable({input, share}, target);
}

bool computes_the_right_answer(const Callable &kernel, int updates) {
  Buffer<float> input(threads, accumulators), out(threads, accumulators);
  input.for_each_element(
      [&](int t, int i) { input(t, i) = 1 + static_cast<float>((t * 29 + i * i * 13) % 101) / 101; });
  kernel(input, step, out);
  bool is_right = true;
  for (int t = 0; t < threads; t++) {
    std::array<float, accumulators> sums{};
    for (int i = 0; i < accumulators; i++) {
      sums[i] = input(t, i);
    }
    for (int r = 0; r < updates; r++) {
      sums[r % accumulators] = std::fma(step, sums[partner(r)], sums[r % accumulators]);
    }
    // One update left out would be fifty times this far off.
    for (int i = 0; i < accumulators; i++) {
      is_right = is_right && std::isfinite(out(t, i)) && std::abs(out(t, i) - sums[i]) <= 1e-5F * sums[i];
    }
  }
  return is_right;
}

int run(int argc, char **argv) {
  std::vector<int> lengths;
  bool wants_help = false, prints_reports = false;
  Flags flags;
  flags.add_list("updates", "N,...", "The kernels' lengths. Default: 10000,100000.",
                 [&](const std::string &value) { lengths.push_back(parse_int(value, 1)); });
  flags.add_switch("report", "Print each kernel's report.", prints_reports);
  flags.add_switch("help", "Show this.", wants_help);
  if (const std::vector<std::string> rest = flags.parse(argc, argv); !rest.empty()) {
    throw UsageError("There is no option " + rest[0] + ".");
  }
  if (wants_help) {
    std::printf("Usage: long_kernel_bench [OPTION...]\n\nFails if a kernel is wrong or has local memory.\n\n%s",
                flags.help().c_str());
    return 0;
  }
  fall_back_to_simulator();
  std::printf("  updates  own passes  to the first      LLVM  registers  local bytes  answer\n");
  double first_seconds = 0;
  bool is_good = true;
  for (const int updates : lengths.empty() ? std::vector{10000, 100000} : lengths) {
    const Callable kernel = compile_kernel(updates, device_target());
    const Report report = kernel.compiled_module().report();
    double own_seconds = 0, llvm_seconds = 0;
    for (const PassReport &pass : report.passes) {
      (pass.name.starts_with("llvm_") ? llvm_seconds : own_seconds) += pass.seconds;
    }
    first_seconds = first_seconds > 0 ? first_seconds : own_seconds;
    const KernelReport &figures = report.kernels[0];
    const auto shown = [](const std::optional<int64_t> &value) { return value ? std::to_string(*value) : "?"; };
    const bool is_right = computes_the_right_answer(kernel, updates);
    std::printf("%9d %9.2f s %12.1fx %7.2f s %10s %12s  %s\n", updates, own_seconds, own_seconds / first_seconds,
                llvm_seconds, shown(figures.registers).c_str(), shown(figures.local_bytes).c_str(),
                is_right ? "right" : "WRONG");
    std::fflush(stdout);
    if (prints_reports) {
      std::printf("\n%s\n", report.to_text().c_str());
    }
    is_good = is_good && is_right && figures.local_bytes == 0;
  }
  return is_good ? 0 : 1;
}

} // namespace
} // namespace sylvite::apps

int main(int argc, char **argv) {
  return sylvite::apps::run_main("long_kernel_bench", [&] { return sylvite::apps::run(argc, argv); });
}
