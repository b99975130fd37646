// NaNs, exact quotients and conversions: each has one value, under every schedule and on every device.
#include <cmath>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

using testing::ElementsAre;
using testing::IsNan;

class SpecialNumbers : public DeviceTest {
protected:
  template <class T>
  Buffer<T> buffer_of(const std::vector<T> &data) {
    Buffer<T> buffer(static_cast<int>(data.size()));
    buffer.for_each_element([&](int i) { buffer(i) = data[i]; });
    return buffer;
  }

  template <class Result>
  std::vector<Result> values_of(const Expr &e, int count) {
    Func each("each");
    each(x) = e;
    on_gpu ? each.gpu_tile(x, xi, 32) : each.vectorize(x, 8, TailStrategy::GuardWithIf);
    Buffer<Result> result = each.realize({count}, target);
    return {&result(0), &result(0) + count};
  }

  /// The same for data, which the compiler must fold to the same values when it is constant.
  template <class Result, class T>
  std::vector<Result> apply(const std::vector<T> &data, const std::function<Expr(const Expr &)> &function) {
    std::vector<Expr> folded;
    folded.reserve(data.size());
    for (const T value : data) {
      folded.push_back(function(Expr(value)));
    }
    const int count = static_cast<int>(data.size());
    const std::vector<Result> computed = values_of<Result>(function(buffer_of(data)(x)), count);
    EXPECT_TRUE(std::ranges::equal(computed, values_of<Result>(mux(x, folded), count),
                                   [](Result a, Result b) { return a == b || (a != a && b != b); }));
    return computed;
  }

  static constexpr int ways = 4;

  /// Schedules a reduction over `r` for each y in one of several ways.
  void regroup(Func total, const RVar &r, int way) {
    total.compute_root();
    if (on_gpu) {
      way == 0 ? total.update().gpu_blocks(y) : total.update().gpu_reduce(r, way == 1 ? 4 : 32 * way).gpu_blocks(y);
    } else if (way > 0) {
      Func partial = total.update().split(r, ro, ri, 8).rfactor(way == 1 ? ro : ri, t).compute_root();
      if (way == 3) {
        total.update().split(ri, RVar("a"), RVar("b"), 2).rfactor(RVar("a"), xo).compute_root();
      }
    }
  }

  Realization reduce(const Tuple &results, int rows) {
    Func all("all");
    all(y) = results;
    if (on_gpu) {
      all.gpu_tile(y, yi, 8);
    }
    return all.realize({rows}, target);
  }

  /// Row j has NaNs at j and at j + 9.
  static Buffer<float> rows_with_nans() {
    Buffer<float> rows = samples<float>({100, 91});
    for (int j = 0; j < rows.height(); j++) {
      rows(j, j) = rows(j + 9, j) = NAN;
    }
    return rows;
  }
};
SYLVITE_ON_BOTH_DEVICES(SpecialNumbers);

TEST_P(SpecialNumbers, ExtremesKeepANaNFromEitherSide) {
  const std::vector<float> data{NAN, -1, 2};
  EXPECT_THAT(apply<float>(data, [](const Expr &v) { return max(v, 0.f); }), ElementsAre(IsNan(), 0, 2));
  EXPECT_THAT(apply<float>(data, [](const Expr &v) { return min(0.f, v); }), ElementsAre(IsNan(), -1, 0));
  EXPECT_THAT(apply<float>(data, [](const Expr &v) { return clamp(v, 0, 1); }), ElementsAre(IsNan(), 0, 1));
  EXPECT_THAT(apply<double>(data, [&](const Expr &v) { return max(cast<double>(x), v); }), ElementsAre(IsNan(), 1, 2));
  EXPECT_THAT(apply<float>(data, [&](const Expr &v) { return cast<float>(min(cast<float16_t>(v), x)); }),
              ElementsAre(IsNan(), -1, 2));
}

TEST_P(SpecialNumbers, MaximumAndArgmaxFindTheFirstNaN) {
  const Buffer<float> rows = rows_with_nans();
  for (int way = 0; way < ways; way++) {
    const RDom r(0, 100);
    Func largest("largest"), best("best");
    const Tuple found = argmax(rows(r, y), best);
    const Expr top = maximum(rows(r, y), largest);
    regroup(largest, r, way);
    regroup(best, r, way);
    const Realization result = reduce({found[0], cast<int>(is_nan(found[1]) && is_nan(top))}, rows.height());
    EXPECT_TRUE(holds(result[0], [](int j, int) { return j; })) << way;
    EXPECT_TRUE(holds(result[1], [](int, int) { return 1; })) << way;
  }
}

TEST_P(SpecialNumbers, AHandWrittenArgmaxHasOneValue) {
  const Buffer<float> rows = rows_with_nans();
  for (int way = 0; way < ways; way++) {
    const RDom r(0, 100);
    Func keeps("keeps"), skips("skips");
    keeps(y) = {0, -INFINITY};
    keeps(y) = {select(keeps(y)[1] >= rows(r, y), keeps(y)[0], r), max(keeps(y)[1], rows(r, y))};
    // Every number here is -inf, so the last one wins, and no NaN does.
    const Expr value = select(r <= y, -INFINITY, NAN);
    skips(y) = {-1, -INFINITY};
    skips(y) = select(value >= skips(y)[1], Tuple(r, value), skips(y));
    regroup(keeps, r, way);
    regroup(skips, r, way);
    const Realization result = reduce({cast<int>(is_nan(keeps(y)[1])), skips(y)[0]}, rows.height());
    EXPECT_TRUE(holds(result[0], [](int, int) { return 1; })) << way;
    EXPECT_TRUE(holds(result[1], [](int j, int) { return j; })) << way;
  }
}

TEST_P(SpecialNumbers, ASelectThatForgetsANaNIsNotRegrouped) {
  const RDom r(0, 100);
  f(y) = 0.f;
  f(y) = select(f(y) > cast<float>(in(r, y)), f(y), cast<float>(in(r, y)));
  EXPECT_THAT(message_of<CompileError>([&] { regroup(f, r, 1); }), HasSubstr("select(new > old, new, old)"));
  g(y) = 0.f;
  g(y) = select(cast<float>(in(r, y)) > g(y), cast<float>(in(r, y)), g(y));
  EXPECT_NO_THROW(regroup(g, r, 1));
}

TEST_P(SpecialNumbers, ArgmaxNeverGivesAnExcludedPoint) {
  for (const Type type : {Float(32), UInt(8)}) {
    for (int way = 0; way < ways; way++) {
      RDom r(3, 40);
      r.where(r >= y + 3);
      Func best("best");
      const Tuple found = argmax(r, type.min(), best);
      regroup(best, r, way);
      // The last row has no point at all.
      EXPECT_TRUE(holds(reduce(Tuple(found[0]), 41), [](int j, int) { return j < 40 ? j + 3 : 3; })) << type << way;
    }
  }
}

TEST_P(SpecialNumbers, AnEmptyReductionNeedsNoInput) {
  ImageParam rows(Float(32), 2, "rows");
  rows.set(Buffer<float>(0, 0));
  for (int way = 0; way < ways; way++) {
    const RDom r(0, rows.width());
    Func doubled("doubled"), total("total");
    doubled(x, y) = BoundaryConditions::repeat_edge(rows)(x, y) * 2;
    doubled.compute_root().host();
    total(y) = 7.f;
    total(y) += rows(r, y) + doubled(r + 1, y);
    regroup(total, r, way);
    EXPECT_TRUE(holds<float>(reduce(Tuple(total(y)), 3), [](int, int) { return 7; })) << way;
  }
}

TEST_P(SpecialNumbers, AQuotientOrARootThatIsRoundedIsExact) {
  Buffer<float> divisors(1024), dividends(1024);
  std::vector<int> quotients(1024);
  for (int i = 0; i < 1024; i++) {
    quotients[i] = i % 37 + 1;
    divisors(i) = static_cast<float>(i + 1);
    dividends(i) = static_cast<float>((i + 1) * quotients[i]);
  }
  EXPECT_EQ(values_of<int>(cast<int>(floor(dividends(x) / divisors(x))), 1024), quotients);
  EXPECT_EQ(values_of<int>(cast<int>(sqrt(divisors(x % 37) * divisors(x % 37))), 1024), quotients);
  f(x) = divisors(x % 37) * 41 / 41;
  on_gpu ? f.compute_root().gpu_tile(x, xi, 32) : f.compute_root();
  EXPECT_EQ(values_of<int>(cast<int>(f(x)), 1024), quotients);
}

TEST_P(SpecialNumbers, ARemainderIsExactAndHasTheSignOfItsDivisor) {
  const std::vector<float> data{1e10f, -1e10f, 14, -0.5f, INFINITY};
  EXPECT_THAT(apply<float>(data, [](const Expr &v) { return v % 7.f; }), ElementsAre(4, 3, 0, 6.5f, IsNan()));
  EXPECT_THAT(apply<double>(data, [](const Expr &v) { return v % Expr(-7.0); }), ElementsAre(-3, -4, 0, -0.5, IsNan()));
}

TEST_P(SpecialNumbers, HypotDoesNotOverflow) {
  const std::vector<float> scales{0x1p100f, 0x1p-100f, INFINITY};
  EXPECT_THAT(values_of<float>(hypot(buffer_of(scales)(x) * 3, buffer_of(scales)(x) * -4), 3),
              testing::Pointwise(testing::FloatEq(), {0x5p100f, 0x5p-100f, INFINITY}));
  EXPECT_THAT(values_of<float>(cast<float>(hypot(cast<float16_t>(x + 300), 400)), 1), ElementsAre(500));
}

TEST_P(SpecialNumbers, AConversionSaturates) {
  const std::vector<float> data{NAN, 1e30f, -INFINITY, -1.5f, 300.9f};
  const auto check = [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const auto want = ElementsAre(0, Limits::max(), Limits::min(), Limits::is_signed ? T(-1) : T(0),
                                  sizeof(T) == 1 ? Limits::max() : T(300));
    EXPECT_THAT(apply<T>(data, [](const Expr &v) { return cast<T>(v); }), want);
    EXPECT_THAT(apply<T>(data, [](const Expr &v) { return cast<T>(cast<double>(v)); }), want);
  };
  std::apply([&](auto... types) { (check(types), ...); },
             std::tuple<int8_t, uint8_t, int16_t, int32_t, uint32_t, int64_t, uint64_t>());
}

TEST_P(SpecialNumbers, MixedSignsCompareByValue) {
  const std::vector<int> data{-1, 0, 7};
  const auto order = [](const Expr &a, const Expr &b) { return (a > b) - (a < b) + 10 * cast<int>(a == b); };
  EXPECT_THAT(apply<int>(data, [&](const Expr &v) { return order(Expr(UINT32_MAX), v); }), ElementsAre(1, 1, 1));
  EXPECT_THAT(apply<int>(data, [&](const Expr &v) { return order(v, Expr(uint64_t{0})); }), ElementsAre(-1, 10, 1));
  EXPECT_THAT(apply<int>(data, [&](const Expr &v) { return order(cast<int8_t>(v), Expr(uint8_t{255})); }),
              ElementsAre(-1, -1, -1));
}

using NarrowTypes = PipelineTest;

TEST_F(NarrowTypes, AConstantThatDoesNotFitIsRefused) {
  const Expr byte = cast<uint8_t>(x);
  const Buffer<uint8_t> image(4);
  const std::vector<std::function<void()>> mistakes{
      [&] { select(x == 0, 300, byte); },
      [&] { select(x == 0, byte, -1); },
      [&] { select(x == 0, -100000, cast<float16_t>(x)); },
      [&] { mux(x, {byte, 1, 256}); },
      [&] { lerp(byte, 256, 0.5f); },
      [&] { BoundaryConditions::constant_exterior(image, 256); },
      [&] { BoundaryConditions::repeat_edge(image, {{0, 2.5f}}); },
      [&] { RDom(0, Expr(int64_t{1} << 32)); },
  };
  for (const auto &mistake : mistakes) {
    EXPECT_THAT(message_of<CompileError>(mistake), HasSubstr("cannot hold"));
  }
  EXPECT_THAT(message_of<CompileError>([] { Int(264); }), HasSubstr("264 bits"));
}

TEST_F(NarrowTypes, TheWiderOperandDecides) {
  const Expr large(int64_t{1} << 40);
  EXPECT_EQ(evaluate<int64_t>(select(Expr(1) > 0, large, 0)), int64_t{1} << 40);
  EXPECT_EQ(evaluate<int64_t>(mux(0, {large, 1, 2})), int64_t{1} << 40);
  EXPECT_EQ(evaluate<double>(pow(10, Expr(0.1))), std::pow(10, 0.1));
  EXPECT_EQ(atan2(1, Expr(0.1)).type(), Float(64));
  const RDom r(0, 10);
  EXPECT_EQ(evaluate<int>(sum(r > 1)), 8);
  f() += r > 2;
  EXPECT_EQ(evaluate<int>(f()), 7);
}

TEST_F(NarrowTypes, TheCallChecksBoundsOfAWiderType) {
  Param<int64_t> count("count", 3);
  Param<float> first("first", 1);
  out(x) = sum(RDom(first, count));
  EXPECT_TRUE(holds(out.realize({1}, cpu), [](int, int) { return 6; }));
  count.set((int64_t{1} << 32) + 3);
  EXPECT_THAT(call_error(out, {1}, cpu), HasSubstr("The bound count is 4294967299"));
  count.set(3);
  first.set(1.5f);
  EXPECT_THAT(call_error(out, {1}, cpu), HasSubstr("The bound first is 1.5"));
}

} // namespace
} // namespace sylvite::test
