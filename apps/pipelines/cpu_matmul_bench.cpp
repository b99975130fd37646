// Checks a float32 matmul for the CPU, and times it beside OpenBLAS if that is installed. See --help.
#include "support/flags.h"
#include "support/timing.h"

#include <sylvite/callable.h>
#include <sylvite/func.h>
#include <sylvite/operators.h>

#include <dlfcn.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>

namespace sylvite::apps {
namespace {

using Matrix = Runtime::Buffer<float>;

// A task packs a panel of B, a few vectors wide, and then makes that panel of C in patches that fill the registers.
Callable compile_matmul(int size, bool is_automatic = false) {
  const Target target = get_host_target();
  const int lanes = target.natural_vector_size<float>();
  const int columns = lanes * (lanes >= 16 ? 4 : 2), rows = 6;
  const Var x("x"), y("y"), xi("xi"), yi("yi");
  const RDom k(0, size, "k");
  ImageParam a(Float(32), 2, "a"), b(Float(32), 2, "b");
  Func panel("panel"), product("product"), c("c");
  panel(x, y) = b(min(x, size - 1), y);
  // The hand schedule's patches are whole, so they may reach past the edges.
  product(x, y) += is_automatic ? a(k, y) * b(x, k) : a(k, min(y, size - 1)) * panel(x, k);
  c(x, y) = product(x, y);
  for (const OutputImageParam &matrix : std::vector<OutputImageParam>{a, b, c.output_buffer()}) {
    matrix.dim(0).set_bounds(0, size);
    matrix.dim(1).set_bounds(0, size).set_stride(size);
  }
  if (is_automatic) {
    c.autoschedule(target);
    return c.compile_to_callable({a, b}, target);
  }

  c.tile(x, y, xi, yi, columns, rows, TailStrategy::GuardWithIf).reorder(xi, yi, y, x).parallel(x);
  c.vectorize(xi, lanes).unroll(xi).unroll(yi);
  panel.compute_at(c, x).bound_extent(x, columns).vectorize(x, lanes).unroll(x);
  product.compute_at(c, y).bound_extent(x, columns).bound_extent(y, rows).vectorize(x, lanes).unroll(x).unroll(y);
  product.update().reorder(x, y, k).vectorize(x, lanes).unroll(x).unroll(y);
  return c.compile_to_callable({a, b}, target);
}

// Compares C v with A (B v) for a random v, in doubles, which covers every element.
void check_product(const std::string &who, const Matrix &a, const Matrix &b, const Matrix &c) {
  const int size = a.width();
  const auto times = [&](const Matrix &matrix, const std::vector<double> &vector) {
    std::vector<double> result(size);
    matrix.for_each_element([&](int x, int y) { result[y] += matrix(x, y) * vector[x]; });
    return result;
  };
  std::mt19937 random(size);
  std::vector<double> v(size);
  for (double &element : v) {
    element = std::uniform_real_distribution<double>(1, 2)(random);
  }
  const std::vector<double> found = times(c, v), expected = times(a, times(b, v));
  for (int y = 0; y < size; y++) {
    if (!(std::abs(found[y] - expected[y]) <= 1e-6 * size * std::sqrt(size))) {
      throw std::runtime_error(who + "'s product is wrong in row " + std::to_string(y) + ".");
    }
  }
}

// Empty without OpenBLAS.
Launch openblas_product(const Matrix &a, const Matrix &b, const Matrix &c, int threads) {
  // By default its idle threads spin for a tenth of a second, which would be in our turn.
  setenv("OPENBLAS_THREAD_TIMEOUT", "18", 0);
  setenv("OPENBLAS_NUM_THREADS", std::to_string(threads).c_str(), 1);
  void *library = dlopen("libopenblas.so.0", RTLD_NOW);
  using Sgemm = void(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *, int);
  auto *sgemm = reinterpret_cast<Sgemm *>(library ? dlsym(library, "cblas_sgemm") : nullptr);
  auto *configuration = reinterpret_cast<char *(*)()>(library ? dlsym(library, "openblas_get_config") : nullptr);
  if (!sgemm || !configuration) {
    std::fprintf(stderr, "OpenBLAS was not found, so there is no ratio.\n");
    return {};
  }
  std::fprintf(stderr, "%s\n", configuration());
  return [=, n = a.width()] {
    constexpr int row_major = 101, untransposed = 111;
    sgemm(row_major, untransposed, untransposed, n, n, n, 1, a.data(), n, b.data(), n, 0, c.data(), n);
  };
}

int run(int argc, char **argv) {
  int size = 1024, threads = static_cast<int>(std::thread::hardware_concurrency());
  bool check_only = false, is_automatic = false, help = false;
  Flags flags;
  flags.add("size", "N", "The side of the matrices; 1024 by default.",
            [&](const std::string &text) { size = parse_int(text, 1); });
  flags.add("threads", "N", "For both; all cores by default.",
            [&](const std::string &text) { threads = parse_int(text, 1); });
  flags.add_switch("check", "Only verify.", check_only);
  flags.add_switch("auto", "Autoschedule it, and time that beside its own schedule.", is_automatic);
  flags.add_switch("help", "Show this.", help);
  if (const std::vector<std::string> rest = flags.parse(argc, argv); !rest.empty()) {
    throw UsageError("There is no flag " + rest[0] + ".");
  }
  if (help) {
    std::printf("Checks a float32 matmul for the CPU, and times it beside OpenBLAS.\n\n%s", flags.help().c_str());
    return 0;
  }
  if (constexpr int largest = 16384; size > largest) {
    throw UsageError("--size can be at most " + std::to_string(largest) + ".");
  }
  sylvite_set_num_threads(threads);
  std::mt19937 random(size);
  Matrix a(size, size), b(size, size), c(size, size);
  for (Matrix *operand : {&a, &b}) {
    operand->for_each_value([&](float &value) { value = std::uniform_real_distribution<float>(-1, 1)(random); });
  }
  const auto verify = [&](const std::string &who, const Launch &launch) {
    c.fill(NAN);
    launch();
    check_product(who, a, b, c);
  };
  const Callable matmul = compile_matmul(size);
  const Launch ours = [&] { matmul(a, b, c); };
  verify("Sylvite", ours);
  if (check_only) {
    std::printf("matmul %d: ok\n", size);
    return 0;
  }
  if (is_automatic) {
    const Launch automatic = [&, found = compile_matmul(size, true)] { found(a, b, c); };
    verify("The autoscheduler", automatic);
    report_automatic("matmul_f32", automatic, ours, host_seconds);
    return 0;
  }
  const Launch openblas = openblas_product(a, b, c, threads);
  if (openblas) {
    verify("OpenBLAS", openblas);
  }
  AlternatingRounds rounds(ours, openblas, host_seconds);
  for (int round = 0; round < 3 * AlternatingRounds::default_count; round++) {
    rounds.run();
  }
  const double gigaflops = 2e-9 * size * size * size;
  std::printf("matmul %d, %d threads:  %.1f GFLOP/s", size, threads, gigaflops / rounds.our_seconds());
  if (openblas) {
    std::printf("  OpenBLAS=%.1f GFLOP/s  ratio=%.3f", gigaflops / rounds.baseline_seconds(), rounds.speed_ratio());
  }
  std::printf("\n");
  return 0;
}

} // namespace
} // namespace sylvite::apps

int main(int argc, char **argv) {
  return sylvite::apps::run_main("cpu_matmul_bench", [&] { return sylvite::apps::run(argc, argv); });
}
