#include <condition_variable>
#include <mutex>

#include "schedule_test.h"

namespace sylvite {
namespace {

class Async : public ScheduleTest {
protected:
  Async() : threads_(sylvite_set_num_threads(2)) {
    arrivals = meetings = 0;
    externs.emplace("meet", JITExtern(&meet));
  }
  ~Async() override { sylvite_set_num_threads(threads_); }

  /// `value`. Where `when` holds, it first waits for another thread to get to such a point too.
  static Expr meeting(const Expr &when, const Expr &value) {
    return call_extern(Int(32), "meet", {cast<int>(when), value});
  }

  static inline int arrivals, meetings;

private:
  static int meet(int waits, int value) {
    static std::mutex mutex;
    static std::condition_variable arrived;
    if (waits != 0) {
      std::unique_lock lock(mutex);
      arrivals++;
      arrived.notify_all();
      // The limit only keeps a failure from hanging.
      meetings += arrived.wait_for(lock, std::chrono::seconds(20), [] { return arrivals >= 2; }) ? 1 : 0;
    }
    return value;
  }

  int threads_;
};

TEST_F(Async, RunsIndependentProducersTogether) {
  f(x, y) = meeting(x == 0 && y == 0, pattern(x, y));
  g(x, y) = meeting(x == 0 && y == 0, x);
  h(x, y) = f(x, y) * 2;
  out(x, y) = g(x, y) + h(x, y);
  f.compute_root().async();
  g.compute_root().async();
  h.compute_root();
  expect_output(5, 5, [](int x, int y) { return x + 2 * pattern(x, y); });
  EXPECT_EQ(meetings, 2);
}

TEST_F(Async, FillsTheNextSlotOfARingWhileThisOneIsRead) {
  g(x, y) = pattern(x, y);
  f(x, y) = meeting(x == 0 && y == 3, g(x, y));
  f(x, y) += counted(1);
  out(x, y) = meeting(x == 0 && y == 2, f(x, y) + g(x, y));
  g.compute_at(out, y);
  f.compute_at(out, y).hoist_storage_root().ring_buffer(2).async();
  expect_output(9, 7, [](int x, int y) { return 2 * pattern(x, y) + 1; });
  EXPECT_EQ(meetings, 2);
  EXPECT_EQ(calls, 9 * 7);
}

TEST_F(Async, SlidesAheadOfItsConsumer) {
  f(x, y) = counted(meeting(x == 0 && y == 5, pattern(x, y)));
  out(x, y) = meeting(x == 0 && y == 3, f(x, y - 1) + f(x, y + 1));
  f.store_root().compute_at(out, y).fold_storage(y, 4).async();
  expect_output(6, 12, [](int x, int y) { return 2 * pattern(x, y); });
  EXPECT_EQ(meetings, 2);
  EXPECT_EQ(calls, 6 * 14);
}

TEST_F(Async, NeedsNoSecondThreadAndPassesOnFailures) {
  Param<int> rows("rows", 100);
  f(x, y) = require(y < rows, pattern(x, y), "too many rows");
  out(x, y) = f(x, y);
  out.tile(x, y, xo, yo, xi, yi, 4, 3, TailStrategy::GuardWithIf);
  f.compute_at(out, xo).ring_buffer(3).async();
  for (int threads : {1, 2}) {
    sylvite_set_num_threads(threads);
    expect_output(13, 7, [](int x, int y) { return pattern(x, y); });
  }
  rows.set(5);
  expect_error<RuntimeError>("too many rows");
}

TEST_F(Async, ARingAloneOnlyRotates) {
  f(x, y) = pattern(x, y);
  out(x, y) = f(x, y);
  f.compute_at(out, y).hoist_storage_root().ring_buffer(3);
  expect_output(100, 5, [](int x, int y) { return pattern(x, y); });
  EXPECT_GE(largest_allocation, 3 * 100 * sizeof(int));
}

using SkippedStages = ScheduleTest;

TEST_F(SkippedStages, OnlyTheChosenBranchIsComputed) {
  Param<int> mode("mode");
  h(x, y) = counted(pattern(x, y));
  f(x, y) = h(x, y) + 1;
  g(x, y) = counted(x);
  out(x, y) = select(mode == 0, f(x, y), mode == 1, g(x, y) + f(x, y), -1);
  h.compute_root();
  f.compute_at(out, y);
  g.store_root().compute_at(out, x);
  Pipeline pipeline = pipeline_of(out);
  for (const auto &[chosen, expected_calls] : {std::pair{0, 12}, {1, 24}, {2, 0}}) {
    mode.set(chosen);
    calls = 0;
    expect_values(pipeline.realize({4, 3}),
                  [way = chosen](int x, int y) { return way == 2 ? -1 : pattern(x, y) + 1 + way * x; });
    EXPECT_EQ(calls, expected_calls);
  }
}

TEST_F(SkippedStages, AKernelMayThrowAwayWhatWasNeverComputed) {
  Param<bool> wanted("wanted", false);
  f(x, y) = counted(pattern(x, y));
  g(x, y) = f(x, y) + 1;
  out(x, y) = select(wanted, g(x, y), x);
  f.compute_root();
  g.compute_root().gpu_tile(x, y, xi, yi, 4, 4);
  out.gpu_tile(x, y, xi, yi, 4, 4);
  expect_output(5, 5, [](int x, int) { return x; }, gpu());
  EXPECT_EQ(calls, 0);
  wanted.set(true);
  expect_output(5, 5, [](int x, int y) { return pattern(x, y) + 1; }, gpu());
}

using DeviceCopies = ScheduleTest;

TEST_F(DeviceCopies, StageTilesInBothDirections) {
  f(x, y) = pattern(x, y);
  g(x, y) = f(x, y) * 2;
  out(x, y) = g(x, y) + 1;
  out.split(y, yo, yi, 4);
  f.compute_at(out, yo).in().copy_to_device().compute_at(out, yo);
  g.compute_at(out, yo).gpu_tile(x, y, xi, yi, 4, 4);
  Func back = g.in().copy_to_host();
  expect_error("its schedule has copy_to_host()", gpu());
  back.compute_at(out, yo);
  expect_output(7, 9, [](int x, int y) { return 2 * pattern(x, y) + 1; }, gpu());
  EXPECT_THAT(out.compile_to_ptx(gpu()), testing::HasSubstr("f_in"));
  auto not_a_copy = [&] { g.copy_to_host(); };
  EXPECT_THAT(not_a_copy, testing::ThrowsMessage<CompileError>(testing::HasSubstr("needs a Func that only reads")));
}

TEST_F(Async, ACopyOrAKernelRunsInLine) {
  f(x, y) = pattern(x, y);
  g(x, y) = f(x, y) + 1;
  out(x, y) = g(x, y) * 2;
  f.compute_root().host().in().compute_root().copy_to_device().async();
  g.compute_root().gpu_tile(x, y, xi, yi, 4, 4).async().in().compute_root().copy_to_host().async();
  out.host();
  expect_output(9, 6, [](int x, int y) { return 2 * pattern(x, y) + 2; }, gpu());
}

TEST_F(Async, AnAtomicStepOfSeveralValuesTakesALock) {
  const RDom r(0, 4000);
  const Expr cost = (r - 1234) * (r - 1234), at = r % 10, next = (r + 3) % 10;
  f() = {INT32_MAX, -1};
  f() = {min(f()[0], cost), select(cost < f()[0], r, f()[1])};
  g(x) = 0;
  g(scatter(at, next)) = gather(g(at) + 1, g(next) + 2);
  out(x, y) = f()[1] + g(x);
  f.compute_root().update().atomic(true).parallel(r, 100);
  g.compute_root().update().atomic(true).parallel(r, 100);
  expect_output(10, 1, [](int, int) { return 1234 + 1200; });
}

} // namespace
} // namespace sylvite
