// Indices and limits that programs write every day, and that need more than intervals of an int32.
#include <bit>
#include <cmath>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class OrdinaryIndices : public DeviceTest {
protected:
  OrdinaryIndices() {
    table.set(samples({100}));
    limits.fill([](int i) { return 5 + 4 * i; });
  }

  Buffer<int> values_of(const Expr &value, int count) {
    Func reader("reader");
    reader(x) = value;
    on_gpu ? reader.gpu_tile(x, xi, 32) : reader.vectorize(x, 4, TailStrategy::GuardWithIf);
    return reader.realize({count}, target);
  }

  void expect_reads(const Expr &index, const std::function<int(int)> &expected) {
    EXPECT_TRUE(holds(values_of(table(cast<int>(index)), 20), [&](int i, int) { return sample(expected(i)); }))
        << index;
  }

  ImageParam table{Int(32), 1, "table"};
  Buffer<int> limits{2};
};
SYLVITE_ON_BOTH_DEVICES(OrdinaryIndices);

TEST_P(OrdinaryIndices, HaveBounds) {
  const Param<uint32_t> period("period", 7);
  expect_reads(cast<int64_t>(x) * Expr(int64_t{3} << 31) >> 32, [](int i) { return i * 3 / 2; });
  expect_reads(abs(x - 7), [](int i) { return std::abs(i - 7); });
  expect_reads(absd(x, 7), [](int i) { return std::abs(i - 7); });
  expect_reads(cast<uint32_t>(x) % period, [](int i) { return i % 7; });
  expect_reads(cast<float>(x) % 7.0F, [](int i) { return i % 7; });
  expect_reads(log(cast<float>(x + 1)), [](int i) { return static_cast<int>(std::log(i + 1)); });
}

TEST_P(OrdinaryIndices, MayLoadAnOffsetOrALimit) {
  expect_reads(x + limits(Expr(0)), [](int i) { return i + 5; });
  expect_reads(clamp(table(x), limits(Expr(0)), limits(Expr(1))), [](int i) { return std::clamp(sample(i), 5, 9); });
  limits(0) = 90;
  EXPECT_THAT(message_of<RuntimeError>([&] { values_of(table(x + limits(Expr(0))), 20); }),
              HasSubstr("accessed at 109"));
}

TEST_P(OrdinaryIndices, AnRDomMayLoadItsExtent) {
  const RDom r(0, limits(Expr(1)));
  EXPECT_TRUE(holds(values_of(sum(r * x), 6), [](int i, int) { return 36 * i; }));
}

TEST_P(OrdinaryIndices, ALimitMayBeAtAnEndOfAnInt32) {
  Param<int> low("low"), high("high");
  RDom r(-5, 20);
  r.where(low <= r && r + 3 - x < high);
  f(x) = sum(table(r + 5));
  on_gpu ? f.gpu_tile(x, xi, 32) : f;
  for (const auto &[from, to] : {std::pair(INT32_MIN, INT32_MAX), {0, INT32_MAX - 1}, {INT32_MAX, 9}, {-2, 9}}) {
    low.set(from);
    high.set(to);
    EXPECT_TRUE(holds(f.realize({4}, target), [&, from = from, to = to](int i, int) {
      return sum_over(20, [&](int k) { return from <= k - 5 && k - 2 < int64_t{i} + to ? sample(k) : 0; });
    }));
  }
}

TEST_P(OrdinaryIndices, ALimitThatPointsComeNearIsExactOrRefused) {
  const Param<int> high("high", INT32_MAX);
  RDom r(INT32_MAX - (1 << 28) - 4, 8);
  r.where(r < high);
  EXPECT_THAT(message_of<RuntimeError>([&] { values_of(sum(r, x + 1), 1); }), HasSubstr("overflows an int32"));
}

TEST_P(OrdinaryIndices, BoundaryConditionsHoldAtTheEndsOfAnInt32) {
  Buffer<int> cells(7), far(4);
  cells.fill([](int i) { return i; }).set_min(-3);
  far.fill([](int i) { return i < 2 ? INT32_MAX - i : INT32_MIN + i - 2; });
  const auto phase = [&](int i, int period) { return ((int64_t{far(i)} + 3) % period + period) % period; };
  using namespace BoundaryConditions;
  EXPECT_TRUE(holds(values_of(repeat_image(cells)(far(x)), 4), [&](int i, int) { return phase(i, 7); }));
  EXPECT_TRUE(holds(values_of(mirror_image(cells)(far(x)), 4),
                    [&](int i, int) { return std::min(phase(i, 14), 13 - phase(i, 14)); }));
  EXPECT_TRUE(holds(values_of(mirror_interior(cells)(far(x)), 4),
                    [&](int i, int) { return std::min(phase(i, 12), 12 - phase(i, 12)); }));
}

TEST_P(OrdinaryIndices, AnOutputMayBeAnInputThatARootStageHasRead) {
  f(x) = table(99 - x);
  out(x) = f(x) + 1;
  f.compute_root();
  for (Func stage : {f, out}) {
    on_gpu ? stage.gpu_tile(x, xi, 32) : stage;
  }
  Buffer<int> both = table.get();
  out.realize(both, target);
  EXPECT_TRUE(holds(both, [](int i, int) { return sample(99 - i) + 1; }));
}

TEST_P(OrdinaryIndices, TheStrideOfOneElementIsNeverWrong) {
  in.set(samples({12, 1}).transposed(0, 1));
  EXPECT_TRUE(holds(values_of(in(0, x), 12), [](int i, int) { return sample(i); }));
}

TEST_P(OrdinaryIndices, AScaledPixelIsTheExactQuotient) {
  for (const float white : {255.F, 65535.F, 1023.F, -3.F, -256.F, 0x1.ffffep19F, -0.7F, 0x1.fffffep5F}) {
    for (const int step : {13, -425'003}) {
      EXPECT_TRUE(holds(values_of(reinterpret<int>(strict_float(cast<float>(x * step) / white)), 5042),
                        [&](int i, int) { return std::bit_cast<int>(static_cast<float>(i * step) / white); }));
    }
  }
}

using SharedSize = PipelineTest;

TEST_F(SharedSize, IsThatOfTheLargestBlock) {
  f(x) = x;
  out(x) = f(x * (299 - x));
  out.gpu_tile(x, xo, xi, 20);
  f.compute_at(out, xo);
  EXPECT_TRUE(holds(out.realize({300}, gpu), [](int i, int) { return i * (299 - i); }));
}

} // namespace
} // namespace sylvite::test
