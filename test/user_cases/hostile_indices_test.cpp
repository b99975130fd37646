// Indices made from floats, or from arithmetic that overflows. Each call is refused or reads only what it asked for.
#include <cmath>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class HostileIndices : public DeviceTest {
protected:
  using Index = std::function<Expr(const Expr &)>;
  static constexpr int poison = -999999;

  /// The coordinates at which `count` points from `first` on read a table. It has just what a bounds query asks for,
  /// and lies between poisoned cells.
  std::vector<int> coordinates_read(const Expr &index, int first, int count) {
    ImageParam table(Int(32), 1, "table");
    Func reader("reader");
    reader(x) = table(index);
    on_gpu ? reader.gpu_tile(x, xi, 32) : reader.vectorize(x, 8, TailStrategy::GuardWithIf);
    Buffer<int> result(count);
    result.set_min(first);
    reader.infer_input_bounds(result, target);
    const int low = table.get().min(0), extent = table.get().width(), margin = 64;
    Buffer<int> cells(extent + 2 * margin);
    cells.set_min(low - margin);
    cells.for_each_element([&](int i) { cells(i) = i >= low && i < low + extent ? i : poison; });
    table.set(cells.cropped(0, low, extent));
    reader.realize(result, target);
    return {&result(first), &result(first) + count};
  }

  template <class T>
  std::vector<int> lookups(const std::vector<T> &data, const Index &index) {
    Buffer<T> values(static_cast<int>(data.size()));
    values.for_each_element([&](int i) { values(i) = data[i]; });
    return coordinates_read(index(values(x)), 0, values.width());
  }

  static std::vector<int> tabulate(int first, int count, const std::function<int(int)> &value) {
    std::vector<int> values(count);
    std::ranges::generate(values, [&] { return value(first++); });
    return values;
  }

  std::string refusal(const Expr &index, int count) {
    return message_of<RuntimeError>([&] { coordinates_read(index, 0, count); });
  }
};
SYLVITE_ON_BOTH_DEVICES(HostileIndices);

using testing::ElementsAre;

TEST_P(HostileIndices, AFloatCoordinateIsPlainIEEE) {
  for (const float divisor : {1.2f, 0.6f, 41.f, 3.f}) {
    EXPECT_EQ(coordinates_read(cast<int>(x / divisor), 41, 83),
              tabulate(41, 83, [&](int i) { return int(i / divisor); }));
  }
  const auto unfused = [](int i) {
    const volatile float product = i * 0.7f;
    return static_cast<int>(std::floor(product + 0.3f));
  };
  EXPECT_EQ(coordinates_read(cast<int>(floor(x * 0.7f + 0.3f)), 0, 200), tabulate(0, 200, unfused));
}

TEST_P(HostileIndices, AScheduledFuncGivesTheSameCoordinate) {
  Param<float> divisor("divisor", 41);
  f(x) = x / divisor;
  f.compute_root();
  if (on_gpu) {
    f.gpu_tile(x, xi, 32);
  }
  EXPECT_EQ(coordinates_read(clamp(cast<int>(f(x * 41)), 0, 300), 0, 256), tabulate(0, 256, std::identity()));
}

TEST_P(HostileIndices, ARunTimeScaleAsksForNoMoreThanItReads) {
  Param<float> scale("scale");
  ImageParam small(Int(32), 1, "small");
  f(x) = small(x);
  out(x) = f(cast<int>(x / scale));
  on_gpu ? out.gpu_tile(x, xo, xi, 16) : out.split(x, xo, xi, 16, TailStrategy::GuardWithIf);
  f.compute_at(out, xo);
  for (const int n : {3, 7, 41, 47}) {
    scale.set(static_cast<float>(n));
    Buffer<int> source = samples({9}), result(8 * n + 1);
    source.set_min(1);
    result.set_min(n);
    small.set(source);
    out.realize(result, target);
    EXPECT_TRUE(holds(result, [&](int i, int) { return sample(i / n - 1); }));
  }
}

TEST_P(HostileIndices, LibraryFunctionsOfCoordinatesRoundCorrectly) {
  EXPECT_EQ(coordinates_read(cast<int>(exp(x * 0.05f)), 0, 150),
            tabulate(0, 150, [](int i) { return int(float(std::exp(double{i * 0.05f}))); }));
  EXPECT_EQ(coordinates_read(cast<int>(hypot(x * 3, x * 4)), 1, 99), tabulate(1, 99, [](int i) { return 5 * i; }));
  EXPECT_EQ(coordinates_read(cast<int>(sqrt(cast<float>(x * x))), 1, 99), tabulate(1, 99, std::identity()));
  Param<float> level("level", 3);
  EXPECT_THAT(coordinates_read(x * cast<int>(pow(2.f, level)), 1, 2), ElementsAre(8, 16));
}

TEST_P(HostileIndices, ANaNOrAnInfinityReadsAnEntryOfTheTable) {
  const std::vector<float> data{0.5f, NAN, INFINITY, -INFINITY, 1e30f, 2.5f};
  EXPECT_THAT(lookups(data, [](const Expr &v) { return cast<int>(clamp(v, 0, 1) * 255); }),
              ElementsAre(127, 0, 255, 0, 255, 255));
  EXPECT_THAT(lookups(data, [](const Expr &v) { return cast<int>(clamp(v, 2, 5)) - 2; }),
              ElementsAre(0, 0, 3, 0, 3, 0));
  EXPECT_THAT(lookups(data, [](const Expr &v) { return clamp(cast<int>(v) + 1, -4, 4); }),
              ElementsAre(1, 1, -4, -4, -4, 3));
  EXPECT_THAT(lookups(data, [](const Expr &v) { return min(cast<int>(abs(v) + 7), 10); }),
              ElementsAre(7, 7, 10, 10, 10, 9));
  EXPECT_THAT(lookups(data, [&](const Expr &v) { return cast<int>(x + 10 + clamp(v, -2, 2)); }),
              ElementsAre(10, 9, 14, 11, 16, 17));
  EXPECT_THAT(lookups(data, [](const Expr &v) { return cast<int>(sin(v) * 10 + 20); }),
              testing::Each(AllOf(testing::Ge(10), testing::Le(30))));
}

TEST_P(HostileIndices, AScaleThatIsNotFiniteIsClampedOrRefused) {
  Param<float> scale("scale", 0);
  EXPECT_THAT(coordinates_read(clamp(cast<int>(x / scale), 2, 9), 0, 3), ElementsAre(2, 9, 9));
  EXPECT_THAT(coordinates_read(cast<int>(clamp(x / scale, 2, 9)), 0, 3), ElementsAre(2, 9, 9));
  for (const float value : {0.f, NAN}) {
    scale.set(value);
    EXPECT_THAT(refusal(cast<int>(x / scale) + 1, 3), HasSubstr("overflows an int32"));
  }
}

TEST_P(HostileIndices, AClampHoldsWhenDataOverflows) {
  const std::vector<int> data{3, 50000, INT32_MAX};
  EXPECT_THAT(lookups(data, [](const Expr &v) { return clamp(v * v, 0, 15); }), ElementsAre(9, 0, 1));
  EXPECT_THAT(lookups(data, [](const Expr &v) { return clamp(max(v, 0) + 1, -2, 15); }), ElementsAre(4, 15, -2));
  EXPECT_THAT(lookups(data, [](const Expr &v) { return select(v >= 0 && v + 1 < 10, v, 0); }),
              testing::Each(AllOf(testing::Ge(0), testing::Le(8))));
  // The lower bound that a square seems to have is made real.
  EXPECT_THAT(lookups(data, [](const Expr &v) { return min(v * v, 15); }), ElementsAre(9, 0, 1));
}

TEST_P(HostileIndices, AClampHoldsThroughInlinedAndStoredFuncs) {
  const std::vector<int> data{3, 50000};
  EXPECT_THAT(lookups(data, [&](const Expr &v) { return lambda(y, y + 1)(clamp(v * v, 0, 15)); }), ElementsAre(10, 1));
  EXPECT_THAT(lookups(data,
                      [&](const Expr &v) {
                        f(x) = v * v;
                        f.compute_root().host();
                        return clamp(f(x), -5, 15);
                      }),
              ElementsAre(9, -5));
}

TEST_P(HostileIndices, AClampOrARemainderHoldsWhenACoordinateOverflows) {
  EXPECT_THAT(coordinates_read(clamp(x * x, 0, 15), 46340, 2), ElementsAre(15, 0));
  EXPECT_EQ(coordinates_read(x * 73856093 % 64, 0, 99), tabulate(0, 99, [](int i) { return int(i * 73856093U % 64); }));
}

TEST_P(HostileIndices, AHugeConstantWrapsUnderAClampOrARemainder) {
  EXPECT_THAT(coordinates_read(clamp(x + (INT32_MAX - 1), 2, 5), 0, 4), ElementsAre(5, 5, 2, 2));
  EXPECT_THAT(coordinates_read((x + (INT32_MAX - 1)) % 7, 0, 4), ElementsAre(0, 1, 5, 6));
  const RDom r(1, 3);
  f(x) = x;
  f.compute_root().host();
  out() += f(clamp(r * 1000000007, 1, 10));
  EXPECT_EQ(Buffer<int>(out.realize({}, target))(), 10 + 10 + 1);
}

TEST_P(HostileIndices, AWhereWrapsAHashAndRefusesOtherOverflow) {
  Param<int> p("p", 0);
  RDom r(0, 8);
  r.where(r * 1000000007 % 7 < 3 && r + p < 7);
  out() += 1 << r;
  int expected = 0;
  for (int i = 0; i < 7; i++) {
    expected += (static_cast<int>(i * 1000000007U) % 7 + 7) % 7 < 3 ? 1 << i : 0;
  }
  EXPECT_EQ(Buffer<int>(out.realize({}, target))(), expected);
  p.set(INT32_MAX - 3);
  EXPECT_THAT(call_error(out, {}, target), HasSubstr("overflows an int32"));
}

TEST_P(HostileIndices, ALimitAtTheEndOfAnInt32HoldsOrIsRefused) {
  Param<int> p("p", INT32_MAX);
  EXPECT_THAT(coordinates_read(min(x - 3, p) + 1, 0, 2), ElementsAre(-2, -1));
  EXPECT_THAT(coordinates_read(select(x < p, x, 7), 0, 2), ElementsAre(0, 1));
  EXPECT_THAT(coordinates_read(select(x - 3 < p, x, 7), 0, 2), ElementsAre(0, 1));
  EXPECT_THAT(coordinates_read(select(x > p, x, 7), 0, 2), ElementsAre(7, 7));
  EXPECT_THAT(refusal(min(x - 3, p) - x, 5), HasSubstr("overflows an int32"));
  out(x) = select(x > p, likely(x), 0);
  EXPECT_THAT(call_error(out, {5}, target), HasSubstr("overflows an int32"));
}

TEST_P(HostileIndices, AQueryFailsRatherThanAnswerWithAWrappedShape) {
  Param<int> p("p", 1 << 30);
  ImageParam cube(UInt(8), 3, "cube");
  out(x) = cube(x - p, 0, 0) + cube(x + p, p, 0);
  for (const int reach : {1 << 30, 1 << 16}) {
    p.set(reach);
    EXPECT_THAT(message_of<RuntimeError>([&] { out.infer_input_bounds({4}, target); }),
                HasSubstr("cube would need an extent or a stride"));
  }
}

TEST_P(HostileIndices, AClampedValueHoldsToo) {
  out(x) = clamp(x * x, 0, 15);
  if (on_gpu) {
    out.gpu_tile(x, xi, 32);
  }
  Buffer<int> result(2);
  result.set_min(46340);
  out.realize(result, target);
  EXPECT_THAT(std::vector({result(46340), result(46341)}), ElementsAre(15, 0));
}

TEST_P(HostileIndices, ACoordinateThatOverflowsIsRefused) {
  Param<int> p("p", 1 << 30);
  EXPECT_THAT(refusal(x * p, 5), HasSubstr("a coordinate in reader overflows an int32"));
  EXPECT_THAT(refusal(clamp(x * p, 0, 9), 5), HasSubstr("overflows an int32"));
  EXPECT_THAT(refusal(x * 65536, 65537), HasSubstr("overflows an int32"));
  p.set(INT32_MAX - 1);
  EXPECT_THAT(refusal(x + p, 5), HasSubstr("overflows an int32"));
  p.set(1 << 30);
  EXPECT_THAT(coordinates_read(clamp(x + p, 0, 9), 0, 2), ElementsAre(9, 9));
}

TEST_P(HostileIndices, ARegionWiderThanAnInt32IsRefused) {
  Param<int> p("p", INT32_MIN);
  f(x) = cast<uint8_t>(x);
  out(x) = f(x) + f(x + p);
  f.compute_root().host();
  if (on_gpu) {
    out.gpu_tile(x, xi, 32);
  }
  EXPECT_THAT(call_error(out, {4}, target), HasSubstr("The region of f"));
}

TEST_P(HostileIndices, AFusedLoopInsideAnotherStageMustFit) {
  Param<int> side("side", 65537);
  const RDom r(0, side, 0, side);
  f(x) += cast<int64_t>(r.x >= 0);
  f.update().fuse(r.x, r.y, ro);
  out(x) = f(x);
  f.compute_at(out, on_gpu ? xi : x);
  if (on_gpu) {
    out.gpu_tile(x, xi, 32);
  }
  EXPECT_THAT(call_error(out, {1}, target), HasSubstr("would count past"));
  side.set(3);
  EXPECT_TRUE(holds<int64_t>(out.realize({1}, target), [](int, int) { return 9; }));
}

using StagedGather = PipelineTest;

TEST_F(StagedGather, AnEdgeTileDoesNotReadPastTheIndexTable) {
  for (const MemoryType memory : {MemoryType::GPUShared, MemoryType::GPUSharedAsync}) {
    ImageParam rows(Int(32), 1, "rows");
    Func tile("tile"), gathered("gathered");
    tile(x, y) = in(x, clamp(rows(y) - 5, 0, 7));
    gathered(x, y) = tile(x, y) + 1;
    gathered.gpu_tile(x, y, xi, yi, 32, 4);
    tile.compute_at(gathered, x).store_in(memory).gpu_copy();
    in.set(samples({32, 8}));
    rows.set(samples({5}));
    EXPECT_TRUE(holds(gathered.realize({32, 5}, gpu),
                      [](int i, int j) { return sample(i, std::clamp(sample(j) - 5, 0, 7)) + 1; }));
  }
}

using InPlaceScan = PipelineTest;

TEST_F(InPlaceScan, IsRefusedUnlessTheScanEndsBeforeTheOutputStarts) {
  ImageParam source(Int(32), 1, "source");
  const RDom r(1, 7);
  f(x) = source(x);
  f(r) += f(r - 1);
  out(x) = f(x);
  Buffer<int> both(8);
  both.fill(1);
  source.set(both);
  EXPECT_THAT(message_of<RuntimeError>([&] { out.realize(both, cpu); }), HasSubstr("source"));
  f.compute_root();
  out.realize(both, cpu);
  EXPECT_TRUE(holds(both, [](int i, int) { return i + 1; }));
}

using InPlaceKernel = PipelineTest;

TEST_F(InPlaceKernel, IsRefusedIfAThreadWouldReadAnotherThreadsPoints) {
  for (const bool interleaves : {false, true}) {
    ImageParam source(Int(32), 1, "source");
    Func doubled("doubled"), result("result");
    doubled(x) = source(x) * 2;
    result(x) = doubled(x) + 1;
    result.split(x, x, xi, 16, TailStrategy::GuardWithIf).split(xi, xo, xi, 4).gpu_blocks(x);
    interleaves ? result.reorder(xo, xi).gpu_threads(xi) : result.gpu_threads(xo);
    doubled.compute_at(result, interleaves ? xi : xo);
    Buffer<int> both = samples({40});
    source.set(both);
    if (interleaves) {
      EXPECT_THAT(message_of<RuntimeError>([&] { result.realize(both, gpu); }), HasSubstr("source"));
    } else {
      result.realize(both, gpu);
      EXPECT_TRUE(holds(both, [](int i, int) { return sample(i) * 2 + 1; }));
    }
  }
}

} // namespace
} // namespace sylvite::test
