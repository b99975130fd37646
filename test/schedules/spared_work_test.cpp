// Work and memory that the host does without.
#include "schedule_test.h"
#include "support/environment.h"

namespace sylvite {
namespace {

class SparedWork : public ScheduleTest {
protected:
  /// Runs `out` with an allocator that aligns only as malloc must, and counts.
  void allocate_for(int width, int height) {
    allocations = live = most_live = 0;
    Pipeline pipeline = pipeline_of(out);
    pipeline.jit_handlers().custom_malloc = [](JITUserContext *, size_t bytes) -> void * {
      allocations++;
      most_live = std::max(most_live, ++live);
      return static_cast<char *>(std::aligned_alloc(64, (bytes / 64 + 2) * 64)) + 16;
    };
    pipeline.jit_handlers().custom_free = [](JITUserContext *, void *pointer) {
      live--;
      std::free(static_cast<char *>(pointer) - 16);
    };
    result = pipeline.realize({width, height});
    EXPECT_EQ(live, 0);
  }

  static inline int allocations, live, most_live;
  Buffer<int> result;
};

TEST_F(SparedWork, AProducerCoversOnlyWhereItsArmIsTaken) {
  g(x, y) = counted(pattern(x, y));
  f(x, y) = g(x, y) + g(x + 1, y);
  out(x, y) = select(x < 4 && y >= 7, f(x, y), 0);
  f.compute_root();
  g.compute_root();
  expect_output(40, 10, [](int x, int y) { return x < 4 && y >= 7 ? pattern(x, y) + pattern(x + 1, y) : 0; });
  EXPECT_EQ(calls, 5 * 3);
}

TEST_F(SparedWork, WhatIsSparedStillNeedsItsInput) {
  ImageParam in(Int(32), 2, "in");
  f(x, y) = in(x, y);
  out(x, y) = select(x < 4, f(x, y), 0);
  f.compute_root();
  out.infer_input_bounds({40, 10});
  EXPECT_EQ(in.get().width(), 40);
}

TEST_F(SparedWork, AProducerIsSkippedUnderALoadedCondition) {
  Buffer<bool> is_wanted(10);
  is_wanted.fill([](int row) { return row % 4 == 3; });
  f(x, y) = counted(pattern(x, y));
  out(x, y) = select(is_wanted(y), f(x, y), -1);
  f.compute_at(out, y);
  expect_output(40, 10, [](int x, int y) { return y % 4 == 3 ? pattern(x, y) : -1; });
  EXPECT_EQ(calls, 2 * 40);
}

TEST_F(SparedWork, AnInlineReductionRunsOnlyForItsArm) {
  const RDom r(0, 10);
  out(x, y) = select(x % 8 == 0, sum(counted(y + r)), 0);
  expect_output(40, 10, [](int x, int y) { return x % 8 == 0 ? 10 * y + 45 : 0; });
  EXPECT_EQ(calls, 5 * 10 * 10);
}

TEST_F(SparedWork, APureCallLeavesTheLoopsThatItDoesNotUse) {
  out(x, y) = x + call_extern(Int(32), "count_call", {y}, Purity::Pure);
  expect_output(40, 10, [](int x, int y) { return x + y; });
  EXPECT_EQ(calls, 10);
}

TEST_F(SparedWork, FuncsWithSeparateLifetimesTakeTurnsAtMemory) {
  Func last = lambda(x, y, pattern(x, y)).compute_root().vectorize(x, 16);
  for (int i = 0; i < 5; i++) {
    last = lambda(x, y, last(x, y) + 1).compute_root().vectorize(x, 16);
  }
  out(x, y) = last(x, y);
  allocate_for(64, 8);
  expect_values(result, [](int x, int y) { return pattern(x, y) + 5; });
  EXPECT_EQ(allocations, 6);
  EXPECT_EQ(most_live, 2);
}

TEST_F(SparedWork, HoistedStorageIsAllocatedOnceForAllSpecializations) {
  const Param<bool> is_wide("is_wide", true);
  f(x, y) = pattern(x, y);
  out(x, y) = f(x, y) + f(x + 1, y);
  out.specialize(is_wide).vectorize(x, 8);
  f.compute_at(out, y).hoist_storage_root();
  allocate_for(64, 8);
  expect_values(result, [](int x, int y) { return pattern(x, y) + pattern(x + 1, y); });
  EXPECT_EQ(allocations, 1);
}

TEST_F(SparedWork, StorageFoldsInEveryDimensionThatCanBe) {
  const Var c("c");
  f(x, y, c) = counted(pattern(x, y) + c);
  g(x, y, c) = f(x, y - 1, c) + f(x, y + 1, c);
  out(x, y) = g(x, y, 0) + g(x, y, 5);
  g.compute_root();
  f.store_root().compute_at(g, y);
  expect_output(300, 200, [](int x, int y) { return 4 * pattern(x, y) + 10; });
  EXPECT_EQ(calls, 300 * 202 * 6);
  EXPECT_THAT(pipeline_of(out).lowered_stmt(), testing::ContainsRegex("allocate int32 f\\[[^\n]*, 4 by [^\n]*, 1 by "));
}

TEST_F(SparedWork, BoundExtentGivesStorageAConstantSize) {
  Param<int> width("width", 3);
  f(x, y) = pattern(x, y);
  out(x, y) = f(x, y) + 1;
  out.split(x, xo, xi, width);
  f.compute_at(out, xo).bound_extent(x, 4).store_in(MemoryType::Register);
  expect_output(12, 2, [](int x, int y) { return pattern(x, y) + 1; });
  width.set(5);
  expect_error<RuntimeError>("f");
}

TEST_F(SparedWork, EachCopyOfAnUnrolledMuxHasOneArm) {
  std::vector<Expr> arms;
  arms.reserve(5000);
  for (int i = 0; i < 5000; i++) {
    arms.emplace_back(i * i % 977);
  }
  out(x, y) = mux(x, arms);
  out.bound(x, 0, 5001).unroll(x);
  expect_output(5001, 1, [](int x, int) { return std::min(x, 4999) * std::min(x, 4999) % 977; });
}

TEST_F(SparedWork, ALoopThatCannotUnrollMayStayALoop) {
  out(x, y) = pattern(x, y);
  out.unroll(x);
  expect_error("unroll");
  const test::ScopedVariable permits("HL_PERMIT_FAILED_UNROLL", "1");
  expect_output(5, 2, [](int x, int y) { return pattern(x, y); });
}

} // namespace
} // namespace sylvite
