// Adjoints against finite differences, and the forms that they take. The Python tests have the random pipelines.
#include <cmath>
#include <random>

#include "lang/lang_test.h"

namespace sylvite::test {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

class Derivatives : public LangTest {
protected:
  Buffer<double> random_buffer(const std::vector<int> &sizes, double low = -1, double high = 1) {
    Buffer<double> buffer(sizes);
    buffer.for_each_value([&](double &value) { value = std::uniform_real_distribution(low, high)(engine_); });
    return buffer;
  }

  /// Compares the gradient of each element of `input` with a central difference.
  void expect_right_gradient(const Func &output, const std::vector<int> &sizes, Buffer<double> input) {
    const Buffer<double> weights = random_buffer(sizes);
    const Derivative d = propagate_adjoints(output, weights);
    for (Func func : d.funcs()) {
      func.compute_root();
    }
    const Buffer<double> gradient = Buffer<double>::make_with_shape_of(input);
    d(input).realize(gradient, get_host_target());
    const auto loss = [&] {
      const Buffer<double> result = output.realize(sizes, get_host_target());
      double total = 0;
      result.for_each_element([&](const int *at) { total += result(at) * weights(at); });
      return total;
    };
    input.for_each_element([&](const int *at) {
      constexpr double step = 1e-6;
      const double value = input(at);
      input(at) = value + step;
      const double above = loss();
      input(at) = value - step;
      const double below = loss();
      input(at) = value;
      EXPECT_NEAR(gradient(at), (above - below) / (2 * step), 1e-6) << output.name() << " at " << at[0];
    });
  }

  static std::string text_of(const Expr &e) { return (std::ostringstream() << e).str(); }

  std::mt19937 engine_{1}; // NOLINT(bugprone-random-generator-seed): each run must be the same.
};

TEST_F(Derivatives, OfEachOperation) {
  const Buffer<double> in = random_buffer({2, 3}, 0.2, 0.8);
  const Expr a = in(0, y), b = in(1, y);
  const std::vector<Expr> values{a / b,
                                 a % (b / 3),
                                 min(a, b),
                                 max(a, 0.5f),
                                 -a,
                                 abs(a - b),
                                 sqrt(a),
                                 sin(a),
                                 cos(a),
                                 tan(a),
                                 asin(a),
                                 acos(a),
                                 atan(a),
                                 atan2(a, b),
                                 sinh(a),
                                 cosh(a),
                                 tanh(a),
                                 asinh(a),
                                 acosh(a + 1),
                                 atanh(a),
                                 exp(a),
                                 rsqrt(a),
                                 exp2(a),
                                 log2(a),
                                 expm1(a),
                                 log1p(a),
                                 sigmoid(a),
                                 log(a),
                                 pow(a, b),
                                 pow(a, -3),
                                 hypot(a, b),
                                 erf(a),
                                 fract(3 * a),
                                 fma(a, b, a),
                                 lerp(a, b, a),
                                 likely(a),
                                 strict_float(a * b),
                                 b / (2 + exp(a))};
  expect_right_gradient(lambda(x, y, mux(x, values)), {static_cast<int>(values.size()), 3}, in);
}

TEST_F(Derivatives, OfFastFunctionsAreThoseOfTheExactOnes) {
  const Param<float> p("p", 0.6f);
  const auto slope = [&](const Expr &e) { return values_of<float>(propagate_adjoints(lambda(e))(p), {})[0]; };
  EXPECT_NEAR(slope(fast_sin(p) + 2 * fast_cos(p) + 3 * fast_tanh(p) + 4 * fast_exp(p) + 5 * fast_log(p) +
                    6 * fast_inverse(p) + 7 * fast_inverse_sqrt(p)),
              slope(sin(p) + 2 * cos(p) + 3 * tanh(p) + 4 * exp(p) + 5 * log(p) + 6 / p + 7 / sqrt(p)), 1e-3);
}

TEST_F(Derivatives, ThroughEachBoundaryCondition) {
  using namespace BoundaryConditions;
  const Buffer<double> in = random_buffer({3, 2});
  const RDom r(-4, 6, 0, 2);
  for (const Func &extended :
       {repeat_edge(in), repeat_image(in), mirror_image(in), mirror_interior(in), constant_exterior(in, 1)}) {
    expect_right_gradient(lambda(x, y, sum(sin(extended(2 * x + r.x, y - r.y)))), {4, 3}, in);
  }
}

TEST_F(Derivatives, ThroughEachKindOfUpdate) {
  const Buffer<double> in = random_buffer({5});
  const RDom r(0, 5), rest(1, 4);
  Func scan("scan"), chosen("chosen"), scattered("scattered");
  scan(x) = in(x);
  scan(rest) = sin(scan(rest - 1)) * scan(rest);
  chosen(x) = in(x);
  chosen(r * r % 3) = max(chosen(r * r % 3), scan(r));
  scattered(x) = chosen(x) * product(in(r));
  scattered(clamp(cast<int>(4 * in(r)), 0, 4)) += chosen(r);
  scattered(2) = scattered(1) * scattered(2);
  expect_right_gradient(scattered, {5}, in);
}

TEST_F(Derivatives, OfAMatmulAreTwoPlainMatmuls) {
  ImageParam a(BFloat(16), 2, "a"), b(BFloat(16), 2, "b"), given(Float(32), 2, "given");
  for (const ImageParam &image : {a, b}) {
    image.dim(0).set_min(0).dim(1).set_min(0);
  }
  b.dim(1).set_extent(a.width());
  const RDom k(0, a.width());
  Func c("c");
  c(x, y) += cast<float>(a(k, y)) * cast<float>(b(x, k));
  const Derivative d = propagate_adjoints(c, given, {{0, b.width()}, {0, a.height()}});
  std::vector<std::string> updates;
  for (const Func &func : d.funcs()) {
    for (int i = 0; i < func.num_update_definitions(); i++) {
      updates.push_back(text_of(func.update_value(i)));
    }
  }
  EXPECT_THAT(updates, ElementsAre("d_a_sum(_0, _1) + d_c(adjoint$x, _1)*float32(b(adjoint$x, _0))",
                                   "d_b_sum(_0, _1) + d_c(_0, adjoint$x)*float32(a(_1, adjoint$x))"));
  EXPECT_EQ(text_of(d(a).value()), "bfloat16(d_a_sum(_0, _1))");
  EXPECT_EQ(text_of(d(b).value()), "bfloat16(d_b_sum(_0, _1))");
}

TEST_F(Derivatives, NeedNoUpdateWhereEachPointIsReadOnce) {
  const Buffer<double> in = random_buffer({6, 4});
  const Buffer<int> labels = buffer_of<int>({1, 5, 0, 2});
  const RDom r(0, 6), pair(0, 2);
  Func row("row"), out("out");
  row(y) = sum(in(r, y)) + in(clamp(labels(y), 0, 5), y);
  out(x, y) = row(y) * 0 + in(5 - x, y) + in((x + 2) % 6, 3 - y) + in(y, y);
  const Func pooled = lambda(x, y, sum(in(2 * x + pair, y)));
  EXPECT_FALSE(propagate_adjoints(row, random_buffer({4}))(in).has_update_definition());
  const Derivative d = propagate_adjoints(pooled, random_buffer({3, 4}));
  for (const Func &func : d.funcs()) {
    EXPECT_FALSE(func.has_update_definition());
    EXPECT_THAT(text_of(func.value()), Not(HasSubstr("select")));
  }
  expect_right_gradient(out, {6, 4}, in);
}

TEST_F(Derivatives, AreZeroWhereNothingReadsAndUndefinedIfNothingDoes) {
  const Buffer<float> in = buffer_of<float>({1, 2, 3, 4}), unused(1);
  const Func squares = lambda(x, in(x)*in(x));
  const Derivative d = propagate_adjoints(lambda(x, squares(x + 1)), buffer_of<float>({1, 10}));
  EXPECT_THAT(values_of<float>(d(in), {4}), ElementsAre(0, 4, 60, 0));
  EXPECT_THAT(values_of<float>(d(squares.name()), {6}), ElementsAre(0, 1, 10, 0, 0, 0));
  EXPECT_EQ(text_of(d.region(squares)[0].min) + " " + text_of(d.region(squares)[0].extent), "1 2");
  EXPECT_FALSE(d(unused).defined());
}

TEST_F(Derivatives, AreKeptForEachUpdate) {
  Func f("f");
  f(x) = hidden(1.0f);
  f(x) *= 3;
  f(0) = 5.0f;
  const Derivative d = propagate_adjoints(f, buffer_of<float>({1, 2}));
  EXPECT_THAT(values_of<float>(d(f, 1), {2}), ElementsAre(1, 2));
  EXPECT_THAT(values_of<float>(d(f, 0), {2}), ElementsAre(0, 2));
  EXPECT_THAT(values_of<float>(d(f), {2}), ElementsAre(0, 6));
  EXPECT_REFUSED(d(f, 2), "no update(2)");
}

TEST_F(Derivatives, HaveNoNanFromAnArmNotTakenOrASaturatedSigmoid) {
  const Buffer<float> in = buffer_of<float>({-200, 0});
  const Func f = lambda(x, select(in(x) > 0, sqrt(in(x)) + log(in(x)), 0) + 1 / (1 + exp(-in(x))));
  EXPECT_THAT(values_of<float>(propagate_adjoints(f, buffer_of<float>({1, 1}))(in), {2}), ElementsAre(0, 0.25f));
}

TEST_F(Derivatives, CanBeStoppedOrGivenByHand) {
  const Param<float> p("p", 8);
  const Expr root = call_extern(Float(32), "cbrtf", {p}, Purity::Pure);
  const Func f = lambda(p * stop_gradient(p) + custom_gradient(root, {{p, root / (3 * p)}}));
  EXPECT_FLOAT_EQ(values_of<float>(f, {})[0], 66);
  EXPECT_FLOAT_EQ(values_of<float>(propagate_adjoints(f)(p), {})[0], 8 + 1.0f / 12);
}

TEST_F(Derivatives, ThatAreUnknownAreErrorsOnlyWhenAskedFor) {
  const Param<float> p("p", 2), q("q", 3);
  const RDom r(0, 3);
  const Func inner = lambda(p * 2);
  Func products("products"), swapped("swapped");
  products(x) = p;
  products(r / 2) *= products(r / 2);
  swapped(x) = p;
  swapped(scatter(0, 1)) = swapped(gather(1, 0));
  const std::pair<Expr, const char *> cases[] = {
      {call_extern(Float(32), "cbrtf", {inner()}, Purity::Pure), "the C function cbrtf has no derivative"},
      {reinterpret<float>(reinterpret<int>(inner()) + 1), "reinterpret has no derivative"},
      {cast<float>(reinterpret<int>(p)), "reinterpret has no derivative"},
      {products(0), "products.update(0) has no derivative"},
      {swapped(0), "stores to several points"}};
  for (const auto &[value, reason] : cases) {
    const Derivative d = propagate_adjoints(lambda(value + p + q));
    EXPECT_REFUSED(d(p), reason);
    EXPECT_THAT(values_of<float>(d(q), {}), Each(1));
  }
  EXPECT_REFUSED(propagate_adjoints(lambda(x, x)), "only floats have derivatives");
  EXPECT_REFUSED(propagate_adjoints(inner, products, {}), "has 0 dimensions, but its adjoint products has 1");
}

} // namespace
} // namespace sylvite::test
