#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>

#include "lang/lang_test.h"

namespace sylvite::test {
namespace {

using namespace ConciseCasts;
using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr float infinity = std::numeric_limits<float>::infinity();

class Operators : public LangTest {
protected:
  using Builder = Expr (*)(const Expr &, const Expr &);
  using Reference = int64_t (*)(int64_t, int64_t);

  /// Compares each operation with its reference, on every pair of these values: scalar, in vectors and on the GPU.
  template <class T>
  void expect_on_pairs(const std::vector<T> &values, const std::vector<std::pair<Builder, Reference>> &operations) {
    const Buffer<T> inputs = buffer_of(values);
    std::vector<Expr> results;
    results.reserve(operations.size());
    for (const auto &[build, reference] : operations) {
      results.push_back(i64(build(inputs(x), inputs(y))));
    }
    const std::vector<int> sizes(2, inputs.width());
    Func all("all");
    all(x, y) = Tuple(results);
    expect_results(all.realize(sizes), values, operations);
    expect_results(all.vectorize(x, 8).realize(sizes), values, operations);
    Func on_gpu("on_gpu");
    on_gpu(x, y) = Tuple(results);
    expect_results(on_gpu.gpu_tile(x, xi, 32).realize(sizes, Target("host-cuda")), values, operations);
  }

  template <class T>
  static void expect_results(const Realization &computed, const std::vector<T> &values,
                             const std::vector<std::pair<Builder, Reference>> &operations) {
    for (size_t i = 0; i < operations.size(); i++) {
      const Buffer<int64_t> result = computed[i];
      int wrong = 0;
      result.for_each_element([&](int a, int b) {
        const int64_t expected = operations[i].second(values[a], values[b]);
        if (result(a, b) != expected && wrong++ == 0) {
          ADD_FAILURE() << "operation " << i << " on " << +values[a] << " and " << +values[b] << " gives "
                        << result(a, b) << ", not " << expected;
        }
      });
    }
  }

  template <class T>
  void expect_fixed_point(const std::vector<T> &values) {
    static constexpr auto saturate = [](int64_t value) {
      return std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    };
    using E = const Expr &;
    using N = int64_t;
    expect_on_pairs<T>(
        values,
        {
            {saturating_add, [](N a, N b) { return saturate(a + b); }},
            {saturating_sub, [](N a, N b) { return saturate(a - b); }},
            {widening_add, [](N a, N b) { return a + b; }},
            {widening_sub, [](N a, N b) { return a - b; }},
            {widening_mul, [](N a, N b) { return a * b; }},
            {halving_add, [](N a, N b) { return (a + b) >> 1; }},
            {rounding_halving_add, [](N a, N b) { return (a + b + 1) >> 1; }},
            {halving_sub, [](N a, N b) -> N { return static_cast<T>((a - b) >> 1); }},
            {absd, [](N a, N b) { return std::abs(a - b); }},
            {div_round_to_zero, [](N a, N b) -> N { return b == 0 ? 0 : static_cast<T>(a / b); }},
            {mod_round_to_zero, [](N a, N b) { return b == 0 ? 0 : a % b; }},
            {[](E a, E b) { return rounding_shift_right(a, b & 7); },
             [](N a, N b) { return (a + (1 << (b & 7)) / 2) >> (b & 7); }},
            {[](E a, E) { return rounding_shift_left(a, -2); }, [](N a, N) { return (a + 2) >> 2; }},
            {[](E a, E) { return widening_shift_left(a, 3); }, [](N a, N) { return a * 8; }},
            {[](E a, E) { return widening_shift_right(a, 3); }, [](N a, N) { return a >> 3; }},
            {[](E a, E b) { return widen_right_add(widening_add(a, a), b); }, [](N a, N b) { return 2 * a + b; }},
            {[](E a, E b) { return widen_right_sub(widening_add(a, b), b); }, [](N a, N) { return a; }},
            {[](E a, E b) { return widen_right_mul(widening_add(a, 0), b); }, [](N a, N b) { return a * b; }},
            {[](E a, E b) { return mul_shift_right(a, b, 6); }, [](N a, N b) { return saturate(a * b >> 6); }},
            {[](E a, E b) { return rounding_mul_shift_right(a, b, 6); },
             [](N a, N b) { return saturate((a * b + 32) >> 6); }},
        });
  }

  template <class T>
  static std::vector<T> every_byte() {
    std::vector<T> values(256);
    for (int i = 0; i < 256; i++) {
      values[i] = static_cast<T>(i);
    }
    return values;
  }
};

TEST_F(Operators, DivisionIsEuclideanAndZeroForADivisorOfZero) {
  const Expr seven = hidden(7);
  const Expr two = hidden(2);
  const Expr zero = hidden(0);
  EXPECT_THAT(values_of({-seven / two, -seven % two, seven / -two, seven % -two, -seven / -two, -seven % -two,
                         seven / zero, seven % zero, Expr(-7) / 2}),
              ElementsAre(-4, 1, -3, 1, 4, 1, 0, 0, -4));
}

TEST_F(Operators, NarrowIntegersWrapAndAreNotPromoted) {
  const Expr byte = hidden<uint8_t>(200);
  EXPECT_THAT(values_of<uint8_t>({byte + byte, byte * 2, 100 - byte, -byte, ~byte}),
              ElementsAre(144, 144, 156, 56, 55));
  EXPECT_THAT(values_of<int16_t>({hidden<int16_t>(32767) + 1, byte + hidden<int16_t>(-300)}),
              ElementsAre(-32768, -100));
  EXPECT_REFUSED(byte + 256, "a uint8 cannot hold it");
  EXPECT_REFUSED(byte > -1, "a uint8 cannot hold it");
}

TEST_F(Operators, MixedOperandsTakeACommonType) {
  EXPECT_EQ((u8(x) + u16(x)).type(), UInt(16));
  EXPECT_EQ((u32(x) + i8(x)).type(), Int(32));
  EXPECT_EQ((i64(x) + f16(x)).type(), Float(16));
  EXPECT_EQ((f16(x) * 2.f).type(), Float(32));
  EXPECT_EQ((f16(x) + bf16(x)).type(), Float(32));
  EXPECT_EQ((f32(x) + Expr(1.0)).type(), Float(64));
  EXPECT_FALSE((std::is_convertible_v<double, Expr>));
  Expr total = u8(x);
  total += 1.5f;
  EXPECT_EQ(total.type(), UInt(8));
  EXPECT_REFUSED(Expr() + 1, "operator+ was given an undefined Expr");
  EXPECT_REFUSED(x && x, "takes a bool, but was given a int32");
  EXPECT_REFUSED(cast(Int(5), x), "cannot have the type int5");
  EXPECT_REFUSED(reinterpret<int16_t>(x), "another number of bits");
}

TEST_F(Operators, SelectAndClampConvertOnlyWhatIsSafe) {
  const Expr byte = hidden<uint8_t>(200);
  EXPECT_THAT(values_of<uint8_t>({select(byte > 9, 3, byte), select(byte < 9, 3, byte < 99, 4, byte),
                                  clamp(byte, 5, 100), min(byte, 250, 7), max(1, 2, byte)}),
              ElementsAre(3, 200, 100, 7, 200));
  EXPECT_REFUSED(select(x > 0, byte, u16(x)), "must have one type, but are a uint8 and a uint16");
  EXPECT_REFUSED(select(x > 0, byte, 1.f), "must have one type");
  EXPECT_REFUSED(lerp(byte, u16(x), 0.5f), "must have one type");
  EXPECT_REFUSED(clamp(byte, 0, 256), "does not convert without loss to uint8");
  EXPECT_REFUSED(clamp(x, 0.5f, 9), "does not convert without loss to int32");
}

TEST_F(Operators, ShiftsWidenAndReverse) {
  const Expr byte = hidden<uint8_t>(0x81);
  EXPECT_THAT(values_of<uint8_t>({byte << 1, byte << -1, byte >> -1, byte >> hidden<int8_t>(-2),
                                  byte >> hidden<int8_t>(7), byte << 8, byte ^ 0xf}),
              ElementsAre(2, 0x40, 2, 4, 1, 0, 0x8e));
  EXPECT_THAT(values_of<uint16_t>({byte << hidden<int16_t>(4), byte | hidden<uint16_t>(0x100)}),
              ElementsAre(0x810, 0x181));
  EXPECT_THAT(values_of({hidden(-9) >> 1, hidden(-9) >> 32}), ElementsAre(-5, -1));
  EXPECT_REFUSED(byte & i8(x), "both be signed or both unsigned");
  EXPECT_REFUSED(f32(x) << 1, "takes integers");
}

TEST_F(Operators, RoundingAndMathFollowTheirTypes) {
  EXPECT_THAT(values_of({i32(hidden(-2.7f)), i32(round(hidden(2.5f))), i32(round(hidden(3.5f))), pow(hidden(3), 4),
                         mux(hidden(-1), {1, 2, 3}), mux(hidden(9), {1, 2, 3})}),
              ElementsAre(-2, 2, 4, 81, 3, 3));
  EXPECT_THAT(
      values_of<uint8_t>({abs(hidden<int8_t>(-128)), popcount(hidden<uint8_t>(0x6e)),
                          count_leading_zeros(hidden<uint8_t>(0x16)), count_trailing_zeros(hidden<uint8_t>(0))}),
      ElementsAre(128, 5, 3, 8));
  EXPECT_EQ(sqrt(x).type(), Float(32));
  EXPECT_EQ(pow(x, y).type(), Float(32));
  EXPECT_EQ(sin(f64(x)).type(), Float(64));
  EXPECT_REFUSED(fast_exp(x), "fast_exp takes a float32");
}

TEST_F(Operators, MathMatchesTheCLibrary) {
  constexpr float v = 0.6f;
  const Expr e = hidden(v);
  const std::vector<float> expected = {std::sqrt(v),
                                       std::exp(v),
                                       std::log(v),
                                       std::erf(v),
                                       std::sin(v),
                                       std::cos(v),
                                       std::tan(v),
                                       std::asin(v),
                                       std::acos(v),
                                       std::atan(v),
                                       std::sinh(v),
                                       std::cosh(v),
                                       std::tanh(v),
                                       std::asinh(v),
                                       std::acosh(v + 1),
                                       std::atanh(v),
                                       std::atan2(v, 2.f),
                                       std::hypot(v, 2.f),
                                       std::pow(v, 1.5f),
                                       1 / (v * v),
                                       v * v + 1,
                                       -1,
                                       1,
                                       0,
                                       -v,
                                       std::fmod(v + 4, 2.f)};
  EXPECT_THAT(
      values_of<float>({sqrt(e),      exp(e),   log(e),      erf(e),        sin(e),       cos(e),     tan(e),
                        asin(e),      acos(e),  atan(e),     sinh(e),       cosh(e),      tanh(e),    asinh(e),
                        acosh(e + 1), atanh(e), atan2(e, 2), hypot(e, 2),   pow(e, 1.5f), pow(e, -2), fma(e, e, 1),
                        floor(-e),    ceil(e),  trunc(e),    fract(-e - 2), (e + 4) % 2}),
      Pointwise(FloatNear(1e-6f), expected));
  EXPECT_THAT(values_of<float>({fast_sin(e), fast_cos(e), fast_tanh(e), fast_exp(e), fast_log(e), fast_inverse(e),
                                fast_inverse_sqrt(e), fast_pow(e, 1.5f)}),
              Pointwise(FloatNear(1e-3f), std::vector{std::sin(v), std::cos(v), std::tanh(v), std::exp(v), std::log(v),
                                                      1 / v, 1 / std::sqrt(v), std::pow(v, 1.5f)}));
}

TEST_F(Operators, SpecialFloatsAreKept) {
  const Expr nan = hidden(std::nanf(""));
  const Expr huge = hidden(infinity);
  EXPECT_THAT(
      values_of<bool>({is_nan(nan), is_nan(huge), is_inf(-huge), is_inf(nan), is_finite(nan), is_finite(hidden(1.f))}),
      ElementsAre(true, false, true, false, false, true));
  const Expr a = hidden(1e8f);
  const Expr near_one = hidden(1.f + 0x1p-12f);
  EXPECT_THAT(values_of<float>({strict_float((a + hidden(1.f)) - a), hidden(-3.f) / 0.f,
                                strict_float(near_one * near_one - 1), fma(near_one, near_one, -1)}),
              ElementsAre(0.f, -infinity, 0x1p-11f, 0x1p-11f + 0x1p-24f));
}

TEST_F(Operators, SaturatingCastsClamp) {
  EXPECT_THAT(values_of<uint8_t>({u8_sat(hidden(-5)), u8_sat(hidden(300)), u8_sat(hidden<int8_t>(-1)),
                                  u8_sat(hidden(1e20f)), u8_sat(hidden(254.9f)), u8_sat(hidden(std::nanf("")))}),
              ElementsAre(0, 255, 0, 255, 254, 0));
  EXPECT_THAT(values_of({i32_sat(hidden(3e9f)), i32_sat(hidden(-infinity)), i32_sat(hidden(2147483520.f)),
                         i32_sat(hidden(UINT32_MAX)), i32_sat(hidden(INT64_MIN)), i32_sat(hidden(2147483646.5))}),
              ElementsAre(INT32_MAX, INT32_MIN, 2147483520, INT32_MAX, INT32_MIN, 2147483646));
  EXPECT_THAT(values_of<uint64_t>({u64_sat(hidden(1e30)), u64_sat(hidden<int64_t>(-1))}), ElementsAre(UINT64_MAX, 0));
  EXPECT_THAT(values_of<float>({f32(saturating_cast<float16_t>(hidden(1e9f))), saturating_cast<float>(hidden(-1e300))}),
              ElementsAre(65504.f, std::numeric_limits<float>::lowest()));
}

TEST_F(Operators, IntegerLerpRoundsInDoubleWidth) {
  using E = const Expr &;
  using N = int64_t;
  static constexpr auto blend = [](N a, N b, N w) { return (a * (255 - w) + b * w + 127) / 255; };
  expect_on_pairs<uint8_t>(
      every_byte<uint8_t>(),
      {
          {[](E a, E w) { return lerp(a, 200, w); }, [](N a, N w) { return blend(a, 200, w); }},
          {[](E a, E b) { return lerp(a, b, 0.3f); }, [](N a, N b) { return blend(a, b, 76); }},
          {[](E a, E w) { return lerp(a, 9, u16(w) * 256 + 255); },
           [](N a, N w) { return (a * (65280 - w * 256) + 9 * (w * 256 + 255) + 32767) / 65535; }},
          {[](E a, E w) { return lerp(i8(a), -100, w); }, [](N a, N w) { return blend(a ^ 128, 28, w) - 128; }},
          {[](E a, E w) { return lerp(u16(a), 60000, w); },
           [](N a, N w) { return (a * (65535 - w * 257) + 60000 * w * 257 + 32767) / 65535; }},
      });
  EXPECT_THAT(
      values_of({lerp(hidden(INT32_MIN), hidden(INT32_MAX), hidden(1.f)), lerp(hidden(-10), hidden(10), hidden(0.5f))}),
      ElementsAre(INT32_MAX, 0));
  EXPECT_THAT(values_of<float>({lerp(hidden(2.f), 4, 0.25f), lerp(hidden(2.f), 4, hidden<uint8_t>(255))}),
              ElementsAre(2.5f, 4.f));
  EXPECT_REFUSED(lerp(x, y, x), "must be a float or an unsigned integer");
}

TEST_F(Operators, FixedPointIsExactForAllBytes) {
  expect_fixed_point(every_byte<uint8_t>());
  expect_fixed_point(every_byte<int8_t>());
}

TEST_F(Operators, FixedPointIsExactAtTheEndsOfInt32) {
  expect_fixed_point<int32_t>({INT32_MIN, INT32_MIN + 1, -70000, -3, -1, 0, 1, 2, 70001, INT32_MAX - 1, INT32_MAX});
  EXPECT_REFUSED(widening_mul(i64(x), i64(x)), "there is none");
}

TEST_F(Operators, BitsAreExtractedAndJoined) {
  const Expr word = hidden<uint32_t>(0x12345678);
  EXPECT_THAT(values_of<uint8_t>({extract_bits<uint8_t>(word, 8), extract_bits<uint8_t>(word, hidden(28)),
                                  extract_bits<uint8_t>(word, hidden(-4)), extract_bits<uint8_t>(word, hidden(32))}),
              ElementsAre(0x56, 0x01, 0x80, 0));
  EXPECT_THAT(values_of<uint32_t>(
                  {concat_bits({hidden<uint16_t>(1), hidden<uint16_t>(2)}), reinterpret<uint32_t>(hidden(1.f))}),
              ElementsAre(0x20001, 0x3f800000));
}

TEST_F(Operators, ExprsPrintAsTheyAreWritten) {
  f(x) = x;
  EXPECT_EQ((std::ostringstream() << f(x + 1) << "; " << Tuple(min(x, y), f(y))).str(), "f(x + 1); (min(x, y), f(y))");
}

} // namespace
} // namespace sylvite::test
