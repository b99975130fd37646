// Shared arrays lie apart while they are live together, and share bytes when they are not.
#include "gpu/kernel_outline.h"

namespace sylvite::test {
namespace {

class StagedPacking : public PipelineTest {
protected:
  void stage(const std::vector<Func> &stages) {
    out.gpu_tile(x, xi, 32);
    for (Func staged : stages) {
      staged.compute_at(out, x).gpu_threads(x);
    }
    in.set(samples({80, 2}));
  }

  int64_t offset_of(const Func &func) const {
    return ir::as_int(allocation_of(kernel_after("pack_shared", out), func.name()).offset).value_or(-1);
  }
  int64_t total() const { return ir::as_int(kernel_after("pack_shared", out).shared_bytes).value_or(-1); }
};

TEST_F(StagedPacking, ArraysThatAreLiveTogetherLieApartAndAligned) {
  f(x) = cast<uint8_t>(x);
  g(x) = cast<uint8_t>(x * 2);
  h(x) = cast<double>(x);
  out(x) = f(x) + f(x + 1) + g(x) + g(x + 2) + cast<int>(h(x));
  stage({f, g, h});
  EXPECT_EQ(offset_of(h), 0);
  EXPECT_EQ(offset_of(g), 256);
  EXPECT_EQ(offset_of(f), 256 + 48);
  EXPECT_EQ(total(), 256 + 48 + 36);
  EXPECT_TRUE(holds(out.realize({40}, gpu), [](int i, int) { return i * 7 + 5; }));
}

TEST_F(StagedPacking, AChainIsSharedByDefaultAndReusesItsBytes) {
  f(x) = in(x, 0);
  g(x) = f(x) + f(x + 1);
  h(x) = g(x) * 2;
  out(x) = h(x) + h(x + 3);
  stage({f, g, h});
  EXPECT_EQ(offset_of(h), offset_of(f));
  EXPECT_EQ(total(), (36 + 35) * 4);
  auto third = [](int i) { return 2 * (sample(i) + sample(i + 1)); };
  EXPECT_TRUE(holds(out.realize({70}, gpu), [&](int i, int) { return third(i) + third(i + 3); }));
}

TEST_F(StagedPacking, AChainReusesTheBytesOfAnAsynchronousArray) {
  f(x) = in(x, 0);
  g(x) = f(x) + f(x + 1);
  h(x) = g(x) + g(x + 1);
  out(x) = h(x) + h(x + 2);
  stage({f.store_in(MemoryType::GPUSharedAsync), g, h});
  EXPECT_EQ(offset_of(h), offset_of(f));
  EXPECT_EQ(total(), (36 + 35) * 4);
  auto third = [](int i) { return sample(i) + 2 * sample(i + 1) + sample(i + 2); };
  EXPECT_TRUE(holds(out.realize({70}, gpu), [&](int i, int) { return third(i) + third(i + 2); }));
}

TEST_F(StagedPacking, ACopyIsLiveFromItsStartUntilItIsRead) {
  f(x) = in(x, 0);
  g(x) = x;
  h(x) = g(x) + g(x + 1);
  out(x) = f(x) + h(x);
  stage({f.store_in(MemoryType::GPUSharedAsync), g, h});
  EXPECT_EQ(total(), (36 + 32 + 32) * 4);
  EXPECT_TRUE(holds(out.realize({70}, gpu), [](int i, int) { return sample(i) + 2 * i + 1; }));
}

TEST_F(StagedPacking, WhatALoopReadsFromOutsideLivesThroughIt) {
  f(x) = in(x, 0);
  g(x, y) = f(x) * y;
  h(x, y) = g(x, y) + 1;
  out(x, y) = h(x, y);
  out.split(x, x, xi, 32).reorder(xi, y, x).gpu_blocks(x).gpu_threads(xi);
  f.compute_at(out, x).gpu_threads(x);
  g.compute_at(out, y).gpu_threads(x);
  h.compute_at(out, y).gpu_threads(x);
  in.set(samples({80, 2}));
  EXPECT_EQ(total(), 3 * 32 * 4);
  EXPECT_TRUE(holds(out.realize({70, 3}, gpu), [](int i, int j) { return sample(i) * j + 1; }));
}

TEST_F(StagedPacking, SizesFromTheCallGoAfterTheConstantOnes) {
  Param<int> reach("reach");
  Func fixed("fixed");
  fixed(x) = cast<uint8_t>(x % 5);
  f(x) = cast<int16_t>(x);
  g(x) = cast<int64_t>(f(x) + f(x + reach));
  h(x) = cast<int>(g(x) + g(x + reach));
  out(x) = h(x) + h(x + reach) + fixed(x) + fixed(x + 1);
  stage({fixed, f, g, h});
  EXPECT_EQ(offset_of(fixed), 0);
  EXPECT_EQ(offset_of(f), 48);
  for (const int distance : {0, 7, 100}) {
    reach.set(distance);
    EXPECT_TRUE(holds(out.realize({70}, gpu), [&](int i, int) { return 8 * i + 12 * distance + i % 5 + (i + 1) % 5; }));
  }
}

} // namespace
} // namespace sylvite::test
