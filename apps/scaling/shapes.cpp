#include "scaling/shapes.h"

#include <array>
#include <cmath>

namespace sylvite::apps {
namespace {

constexpr int threads = 32;

/// Spreads a Func over threads if the target has a GPU.
Func placed(Func func, const Target &target) {
  if (target.has_gpu_feature()) {
    func.gpu_tile(func.args()[0], Var("thread"), threads);
  }
  return func;
}

LongProgram checked(const Func &output, const Target &target, const std::function<int(int)> &expected) {
  return {placed(output, target).compile_to_callable({}, target), [expected](const Callable &callable) {
            Buffer<int> result(threads);
            callable(result);
            bool is_right = true;
            result.for_each_element([&](int x) { is_right = is_right && result(x) == expected(x); });
            return is_right;
          }};
}

/// The value after `length` steps, each a function of the last value, x and the step's number.
template <class Value, class Step>
Value repeated(const Value &x, int length, const Step &step) {
  Value value = x;
  for (int i = 0; i < length; i++) {
    value = step(value, x, i);
  }
  return value;
}

template <class Step>
LongProgram one_expression(int length, const Target &target, const Step &step) {
  const Var x("x");
  return checked(lambda(x, repeated<Expr>(x, length, step)), target,
                 [=](int at) { return repeated(at, length, step); });
}

constexpr auto add_term = [](const auto &total, const auto &x, const auto &i) { return total + (x ^ i); };
constexpr auto mix = [](const auto &value, const auto &, int i) { return ((value ^ value >> 3) * 5 + i) & 0xffff; };

LongProgram long_sum(int length, const Target &target) {
  return one_expression(length, target,
                        [](const auto &total, const auto &x, int i) { return total + (x ^ i % 30000); });
}

LongProgram remainders(int length, const Target &target) {
  return one_expression(length, target,
                        [](const auto &value, const auto &, int i) { return (value * value + i) % 1009; });
}

LongProgram chain(int length, const Target &target, bool is_inlined) {
  const Var x("x");
  Func last = lambda(x, x);
  for (int i = 0; i < length; i++) {
    if (!is_inlined) {
      placed(last, target).compute_root();
    }
    last = lambda(x, mix(Expr(last(x + 1)), x, i));
  }
  return checked(last, target, [=](int at) { return repeated(at + length, length, mix); });
}

LongProgram inlined_funcs(int length, const Target &target) {
  return chain(length, target, true);
}

LongProgram root_stages(int length, const Target &target) {
  return chain(length, target, false);
}

LongProgram updates(int length, const Target &target) {
  const Var x("x");
  Func value = lambda(x, x);
  for (int i = 0; i < length; i++) {
    value(x) = mix(Expr(value(x)), x, i);
  }
  return checked(value, target, [=](int at) { return repeated(at, length, mix); });
}

LongProgram unrolled_sum(int length, const Target &target) {
  const Var x("x");
  const RDom r(0, length);
  Func total = lambda(x, x);
  total(x) = add_term(Expr(total(x)), Expr(x), Expr(r) % 30000);
  total.update().unroll(r);
  const auto step = [](int sum, int at, int i) { return add_term(sum, at, i % 30000); };
  return checked(total, target, [=](int at) { return repeated(at, length, step); });
}

constexpr int accumulators = 128;
constexpr float step_size = 1e-3F;

/// The accumulator that an update adds a little of to the next in turn.
template <class Number>
Number partner(const Number &update) {
  return (update * 37 + update / accumulators + 11) % accumulators;
}

bool accumulates_rightly(const Callable &kernel, int length) {
  Buffer<float> input(threads, accumulators), out(threads, accumulators);
  input.for_each_element(
      [&](int t, int i) { input(t, i) = 1 + static_cast<float>((t * 29 + i * i * 13) % 101) / 101; });
  kernel(input, step_size, out);
  bool is_right = true;
  for (int t = 0; t < threads; t++) {
    std::array<float, accumulators> sums{};
    for (int i = 0; i < accumulators; i++) {
      sums[i] = input(t, i);
    }
    for (int r = 0; r < length; r++) {
      sums[r % accumulators] = std::fma(step_size, sums[partner(r)], sums[r % accumulators]);
    }
    // One update left out would be fifty times this far off.
    for (int i = 0; i < accumulators; i++) {
      is_right = is_right && std::isfinite(out(t, i)) && std::abs(out(t, i) - sums[i]) <= 1e-5F * sums[i];
    }
  }
  return is_right;
}

/// Straight-line code over values that are known only at run time, and that must stay in registers.
LongProgram unrolled_accumulators(int length, const Target &target) {
  const ImageParam input(Float(32), 2, "input");
  const Param<float> share("share");
  const Var t("t"), i("i"), thread("thread");
  const RDom r(0, length);
  Func sums("sums"), out("out");
  sums(t, i) = input(t, i);
  sums(t, r % accumulators) += share * sums(t, partner<Expr>(r));
  out(t, i) = sums(t, i);

  out.bound(t, 0, threads).bound(i, 0, accumulators).reorder(i, t).unroll(i).gpu_tile(t, thread, threads);
  sums.compute_at(out, thread).store_in(MemoryType::Register).unroll(i).update().unroll(r);
  return {out.compile_to_callable({input, share}, target),
          [length](const Callable &kernel) { return accumulates_rightly(kernel, length); }};
}

} // namespace

const std::vector<Shape> &shapes() {
  static const std::vector<Shape> all = {
      {"cpu_sum", false, 5000, long_sum},
      {"cpu_remainders", false, 1000, remainders},
      {"cpu_inlined_funcs", false, 1000, inlined_funcs},
      {"cpu_unrolled_sum", false, 5000, unrolled_sum},
      {"cpu_updates", false, 100, updates},
      {"cpu_root_stages", false, 100, root_stages},
      {"gpu_sum", true, 5000, long_sum},
      {"gpu_remainders", true, 1000, remainders},
      {"gpu_root_stages", true, 50, root_stages},
      {"gpu_accumulators", true, 10000, unrolled_accumulators},
  };
  return all;
}

} // namespace sylvite::apps
