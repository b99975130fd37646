// Checks the fused linear layer, and times it beside cuBLASLt's. See --help.
#include "linear_layer/linear_layer.h"
#include "support/cublas_lt.h"
#include "support/device_target.h"
#include "support/driver.h"
#include "support/flags.h"
#include "support/parallel.h"
#include "support/timing.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <limits>
#include <random>

namespace sylvite::apps {
namespace {

using Matrix = Runtime::Buffer<bfloat16_t>;

Matrix random_matrix(const std::vector<int> &sizes, float scale, unsigned seed) {
  Matrix matrix(sizes);
  std::minstd_rand random(seed);
  std::uniform_real_distribution<float> uniform(-scale, scale);
  std::generate_n(matrix.data(), matrix.number_of_elements(), [&] { return bfloat16_t(uniform(random)); });
  matrix.keep_on_device();
  return matrix;
}

struct Operands {
  // The weights are scaled so that the sums fall where GELU curves.
  explicit Operands(int size)
      : input(random_matrix({size, size}, 1, 1)), weights(random_matrix({size, size}, 4 / std::sqrt(size * 1.0f), 2)),
        bias(random_matrix({size}, 1, 3)), out(size, size) {}

  // Poisons the output, runs `layer`, and compares a point of each row and of each column with a float64 reference.
  bool is_computed_by(const Launch &layer) {
    out.fill(bfloat16_t(std::numeric_limits<float>::quiet_NaN()));
    out.copy_to_device();
    layer();
    out.set_device_dirty();
    const int size = out.width();
    const Runtime::Buffer<const bfloat16_t> a = input, w = weights, b = bias, got = out;
    const bfloat16_t *first = got.data();
    std::atomic<bool> is_right =
        std::none_of(first, first + got.number_of_elements(), [](bfloat16_t v) { return v.is_nan(); });
    parallel_for(size, [&](int64_t row) {
      const int y = static_cast<int>(row);
      for (int x : {y, size - 1 - y, static_cast<int>(row * 37 % size)}) {
        double sum = static_cast<double>(b(x));
        for (int k = 0; k < size; k++) {
          sum += static_cast<double>(a(k, y)) * static_cast<double>(w(k, x));
        }
        const double wanted = 0.5 * sum * (1 + std::tanh(0.7978845608028654 * (sum + 0.044715 * sum * sum * sum)));
        // Rounding to bfloat16 costs 2^-9, and the hardware's tanh 2^-11 of the sum.
        if (!(std::abs(static_cast<double>(got(x, y)) - wanted) <=
              0x1p-8 * std::abs(wanted) + 0x1p-10 * (1 + std::abs(sum)))) {
          is_right = false;
        }
      }
    });
    return is_right;
  }

  Matrix input, weights, bias, out;
};

uint64_t device_address(Matrix &matrix) {
  matrix.copy_to_device();
  return matrix.raw_buffer()->device;
}

Callable autoscheduled(int size) {
  LinearLayer layer(true);
  layer.input.set_estimates({{0, size}, {0, size}});
  layer.out.set_estimates({{0, size}, {0, size}}).autoschedule(device_target());
  return layer.out.compile_to_callable({layer.input, layer.weights, layer.bias}, device_target());
}

bool run_size(const Callable &by_hand, int size, bool check_only, bool is_automatic) {
  Operands operands(size);
  const auto launch_of = [&](const Callable &layer) -> Launch {
    return [&operands, layer] { layer(operands.input, operands.weights, operands.bias, operands.out); };
  };
  const Launch ours = launch_of(is_automatic ? autoscheduled(size) : by_hand);
  if (!operands.is_computed_by(ours)) {
    std::fprintf(stderr, "linear_layer/%d FAILED: the result differs from the reference.\n", size);
    return false;
  }
  if (check_only) {
    std::printf("linear_layer/%d ok%s\n", size, on_simulator() ? " (simulated)" : "");
    return true;
  }
  if (is_automatic) {
    report_automatic("linear_layer", ours, launch_of(by_hand));
    return true;
  }
  const Launch theirs =
      cublas::linear_gelu({size, size, size, device_address(operands.input), device_address(operands.weights),
                           device_address(operands.bias), device_address(operands.out)});
  if (theirs && !operands.is_computed_by(theirs)) {
    std::fprintf(stderr, "cuBLASLt's result is outside the tolerance that ours is held to.\n");
  }
  AlternatingRounds rounds(ours, theirs);
  for (int round = 0; round < AlternatingRounds::default_count; round++) {
    rounds.run();
  }
  const double teraflop = 2e-12 * size * size * size;
  std::printf("linear_layer/%d %10.2f us  TFLOP/s=%.3g", size, rounds.our_seconds() * 1e6,
              teraflop / rounds.our_seconds());
  if (theirs) {
    std::printf("  cuBLASLt=%.3g  ratio=%.3g", teraflop / rounds.baseline_seconds(), rounds.speed_ratio());
  }
  std::printf("\n");
  return true;
}

int run(int argc, char **argv) {
  std::vector<int> sizes;
  bool check_only = false, is_automatic = false, wants_help = false;
  Flags flags;
  flags.add_switch("check", "Verify without timing. With no GPU, this uses the simulator.", check_only);
  flags.add_list("size", "N", "The side of all three matrices: a multiple of 8. Default: 4096.",
                 [&](const std::string &size) { sizes.push_back(parse_int(size, 8)); });
  flags.add_switch("auto", "Autoschedule it, and time that beside its own schedule.", is_automatic);
  flags.add_switch("help", "Show this.", wants_help);
  if (const std::vector<std::string> rest = flags.parse(argc, argv); !rest.empty()) {
    throw UsageError("Unknown flag '" + rest[0] + "'.");
  }
  if (wants_help) {
    std::printf(
        "Usage: linear_layer_bench [FLAGS]\n\nChecks out = gelu(input * weights' + bias) in bfloat16, and times it "
        "beside cuBLASLt's fused epilogue.\nIt needs an sm_90 GPU.\n\n%s",
        flags.help().c_str());
    return 0;
  }
  if (!check_only && (lacks_device() || on_simulator())) {
    throw UsageError("Timing needs an NVIDIA GPU. Add --check to verify on the simulator.");
  }
  fall_back_to_simulator();
  const LinearLayer layer;
  const Callable callable = layer.out.compile_to_callable({layer.input, layer.weights, layer.bias}, device_target());
  std::fprintf(stderr, "%s\n", device_name().c_str());
  bool ok = true;
  for (int size : sizes.empty() ? std::vector{4096} : sizes) {
    ok &= run_size(callable, size, check_only, is_automatic);
  }
  return ok ? 0 : 1;
}

} // namespace
} // namespace sylvite::apps

int main(int argc, char **argv) {
  return sylvite::apps::run_main("linear_layer_bench", [&] { return sylvite::apps::run(argc, argv); });
}
