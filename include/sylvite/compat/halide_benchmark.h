// Halide::Tools::benchmark, which times a function by the host's clock. One that uses the GPU must wait for it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>

namespace Halide::Tools {

inline std::chrono::steady_clock::time_point benchmark_now() {
  return std::chrono::steady_clock::now();
}

inline double benchmark_duration_seconds(std::chrono::steady_clock::time_point start,
                                         std::chrono::steady_clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

/// Seconds per call, in the fastest of `samples` runs of `iterations` calls each.
inline double benchmark(uint64_t samples, uint64_t iterations, const std::function<void()> &work) {
  double fastest = std::numeric_limits<double>::infinity();
  for (uint64_t sample = 0; sample < samples; sample++) {
    const auto start = benchmark_now();
    for (uint64_t i = 0; i < iterations; i++) {
      work();
    }
    fastest = std::min(fastest, benchmark_duration_seconds(start, benchmark_now()));
  }
  return fastest / static_cast<double>(iterations);
}

struct BenchmarkConfig {
  /// Seconds. Sampling goes on for at least the first, and past that until the result is accurate or the second is up.
  double min_time = 0.1;
  double max_time = 0.4;
  uint64_t max_iters_per_sample = 1000000;
  /// How far the third fastest sample may be behind the fastest, as a fraction.
  double accuracy = 0.03;
};

struct BenchmarkResult {
  /// Seconds per call in the fastest sample.
  double wall_time = 0;
  uint64_t samples = 0;
  /// In all samples together.
  uint64_t iterations = 0;
  double accuracy = 0;

  operator double() const { return wall_time; }
};

/// Chooses the numbers of samples and iterations itself.
inline BenchmarkResult benchmark(const std::function<void()> &work, const BenchmarkConfig &config = {}) {
  constexpr int samples_in_min_time = 8;
  const auto start = benchmark_now();
  uint64_t calls = 1;
  while (calls * 2 <= config.max_iters_per_sample &&
         benchmark(1, calls, work) * static_cast<double>(calls) * samples_in_min_time < config.min_time) {
    calls *= 2;
  }
  constexpr double never = std::numeric_limits<double>::infinity();
  double fastest[] = {never, never, never, never};
  for (uint64_t samples = 1;; samples++) {
    fastest[3] = benchmark(1, calls, work);
    std::sort(std::begin(fastest), std::end(fastest));
    const double spread = fastest[2] / fastest[0] - 1, elapsed = benchmark_duration_seconds(start, benchmark_now());
    if (samples >= 3 && elapsed >= config.min_time && (spread <= config.accuracy || elapsed >= config.max_time)) {
      return {fastest[0], samples, samples * calls, spread};
    }
  }
}

} // namespace Halide::Tools
