// Exact and fast math against the C library.
#include "Halide.h"
#include "check.h"

using namespace Halide;

int main() {
  const Target target = get_jit_target_from_environment();
  Var x, xi;
  const Expr v = (x + 1) / 8.0f;
  struct Column {
    const char *name;
    Expr value;
    double (*reference)(double);
    double tolerance;
  };
  const Column columns[] = {
      {"sin", sin(v), [](double a) { return std::sin(a); }, 1e-5},
      {"exp", exp(-v), [](double a) { return std::exp(-a); }, 1e-5},
      {"sqrt", sqrt(v), [](double a) { return std::sqrt(a); }, 1e-5},
      {"pow", pow(v, 0.75f) + pow(-v, 3), [](double a) { return std::pow(a, 0.75) - a * a * a; }, 1e-4},
      {"hypot", hypot(v, 2.0f), [](double a) { return std::hypot(a, 2); }, 1e-5},
      {"floor and ceil", floor(v) + 10 * ceil(-v), [](double a) { return std::floor(a) + 10 * std::ceil(-a); }, 0},
      {"round", round(v), [](double a) { return std::nearbyint(a); }, 0},
      {"abs", abs(v - 2), [](double a) { return std::fabs(a - 2); }, 0},
      {"lerp", lerp(2.0f, 10.0f, v / 4), [](double a) { return 2 + 2 * a; }, 0},
      {"strict_float", strict_float(v + 16777216.0f - 16777216.0f), [](double a) { return 2 * std::nearbyint(a / 2); },
       0},
      {"reinterpret", reinterpret<float>(reinterpret<int>(v) + (1 << 23)), [](double a) { return 2 * a; }, 0},
      {"fast_sin", fast_sin(v), [](double a) { return std::sin(a); }, 1e-3},
      {"fast_cos", fast_cos(v), [](double a) { return std::cos(a); }, 1e-3},
      {"fast_log", fast_log(v), [](double a) { return std::log(a); }, 1e-3},
      {"fast_exp", fast_exp(-v), [](double a) { return std::exp(-a); }, 1e-3},
      {"fast_pow", fast_pow(v, 0.5f), [](double a) { return std::sqrt(a); }, 1e-3},
  };
  std::vector<Expr> values;
  for (const Column &column : columns) {
    values.push_back(column.value);
  }
  Func table;
  table(x) = Tuple(values);
  if (target.has_gpu_feature()) {
    table.gpu_tile(x, xi, 16);
  } else {
    table.vectorize(x, 4);
  }

  const Realization results = table.realize({30}, target);
  bool good = true;
  for (size_t n = 0; n < results.size(); n++) {
    const Column &column = columns[n];
    good &= matches<float>(
        column.name, results[n], [&](int i) { return column.reference((i + 1) / 8.0); }, column.tolerance);
  }
  int whole = 0;
  float root = 0;
  evaluate_may_gpu(Tuple(cast<int>(Expr(-2.75f)), sqrt(Expr(81))), &whole, &root);
  good &= holds("a cast truncates", whole == -2) && holds("integers give floats", root == 9.0f) &&
          holds("doubles are kept", evaluate_may_gpu<double>(Expr(0.1) * 2) == 0.2);
  return good ? 0 : 1;
}
