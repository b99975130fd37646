// Scans that advance with their consumers.
#include "schedule_test.h"
#include "support/simulator.h"

namespace sylvite {
namespace {

class AdvancingScan : public ScheduleTest {
protected:
  /// What f holds after `define_running_sum`.
  static int running_sum(int x, int y) { return x < 0 ? 0 : running_sum(x - 1, y) + pattern(x, y); }

  void define_running_sum(const Expr &term) {
    f(x, y) = 0;
    f(r, y) = f(r - 1, y) + term;
  }

  ImageParam input() {
    ImageParam in(Int(32), 2, "in");
    Func values;
    values(x, y) = pattern(x, y);
    in.set(values.realize({length, 32}));
    return in;
  }

  static constexpr int length = 100;
  RDom r{0, length, "r"};
};

TEST_F(AdvancingScan, TakesEachStepOnceAndFolds) {
  define_running_sum(counted(pattern(r, y)));
  out(x, y) = f(x, y) + f(x - 1, y);
  f.store_at(out, y).compute_at(out, x).store_in(MemoryType::Heap);
  expect_output(length, 3, [](int x, int y) { return running_sum(x, y) + running_sum(x - 1, y); });
  EXPECT_EQ(calls, 3 * length);
  EXPECT_LT(largest_allocation, length * sizeof(int));
}

TEST_F(AdvancingScan, CatchesUpAndStopsWhereItsConsumerDoes) {
  define_running_sum(counted(pattern(r, y)));
  out(x, y) = f(2 * x + 31, y);
  f.store_root().compute_at(out, x);
  expect_output(10, 2, [](int x, int y) { return running_sum(2 * x + 31, y); });
  EXPECT_EQ(calls.exchange(0), 2 * 50);
  expect_output(50, 1, [](int x, int y) { return 2 * x + 31 < length ? running_sum(2 * x + 31, y) : 0; });
  EXPECT_EQ(calls, length);
}

TEST_F(AdvancingScan, FollowsSplitLoopsWithAnyTail) {
  define_running_sum(counted(pattern(r, y)));
  for (TailStrategy tail : {TailStrategy::GuardWithIf, TailStrategy::ShiftInwards}) {
    for (const Var &level : {xo, xi}) {
      out = Func("out");
      out(x, y) = f(x, y);
      out.split(x, xo, xi, 8, tail);
      f.store_at(out, y).compute_at(out, level);
      expect_output(length - 1, 2, running_sum);
      EXPECT_LE(calls.exchange(0), 2 * (length + 8));
    }
  }
}

TEST_F(AdvancingScan, AConsumerThatGoesBackwardsGetsItOnce) {
  define_running_sum(counted(pattern(r, y)));
  out(x, y) = f(length - 1 - x, y);
  f.store_at(out, y).compute_at(out, x);
  const auto expected = [](int x, int y) { return running_sum(length - 1 - x, y); };
  expect_output(length, 1, expected);
  EXPECT_EQ(calls, length);
  f.fold_storage(x, 4);
  expect_output(length, 1, expected);
}

TEST_F(AdvancingScan, RunsDownwardsWithASeedAndAProducer) {
  const RDom down(2, length - 2);
  g(x, y) = counted(x + y);
  f(x, y) = undef<int>();
  f(length - 1, y) = 1;
  f(length - 2, y) = y;
  f(length - 1 - down, y) = (f(length - down, y) + f(length + 1 - down, y) + g(length - 1 - down, y)) % 1000;
  out(x, y) = f(length - 1 - x, y);
  f.store_root().compute_at(out, x);
  g.compute_at(out, x);
  out.reorder(y, x);
  expect_output(length, 3, [](int x, int y) {
    std::vector<int> values{1, y};
    for (int i = 2; i <= x; i++) {
      values.push_back((values[i - 1] + values[i - 2] + length - 1 - i + y) % 1000);
    }
    return values[x];
  });
  EXPECT_LE(calls, 3 * length);
}

TEST_F(AdvancingScan, AStepMayMixAWholeState) {
  const RDom step(0, 4, 0, 4, 1, 19);
  f(x, y) = select(y == 0, x, 0);
  f(step.y, step.z) += counted(f(step.x, step.z - 1) * (step.x + step.y) % 7);
  out(x, y) = f(x, y);
  f.store_root().compute_at(out, y);
  expect_output(4, 20, [](int x, int y) {
    std::array<int, 4> state{0, 1, 2, 3};
    for (int t = 0; t < y; t++) {
      std::array<int, 4> next{};
      for (int i = 0; i < 16; i++) {
        next[i / 4] += state[i % 4] * (i % 4 + i / 4) % 7;
      }
      state = next;
    }
    return state[x];
  });
  EXPECT_EQ(calls, 19 * 16);
}

TEST_F(AdvancingScan, AFoldThatIsTooSmallFailsTheCall) {
  define_running_sum(pattern(r, y));
  out(x, y) = f(x, y);
  f.store_root().compute_at(out, x).fold_storage(x, 1);
  expect_error<RuntimeError>("The fold factor of f in x is 1, but 2 are needed");
}

TEST_F(AdvancingScan, AThreadKeepsItsStateInRegisters) {
  ImageParam in = input();
  define_running_sum(in(r, y));
  out(x, y) = f(x, y);
  out.bound(x, 0, length).split(x, xo, xi, 2).unroll(xi).gpu_tile(y, yi, 32);
  f.store_at(out, yi).compute_at(out, xi).store_in(MemoryType::Register).fold_storage(x, 2);
  const test::SimulatorCounts counts;
  expect_output(length, 32, running_sum, gpu());
  if (test::on_simulator()) {
    EXPECT_EQ(counts.of(SYLVITE_SIM_GLOBAL_LOAD_REQUESTS), length / 2); // In pairs.
    EXPECT_EQ(counts.of(SYLVITE_SIM_LOCAL_REQUESTS), 0);
  }
}

TEST_F(AdvancingScan, AThreadNeedsNoHints) {
  ImageParam in = input();
  define_running_sum(in(r, y));
  out(x, y) = f(x + 9, y);
  out.gpu_tile(y, yi, 32);
  f.store_at(out, yi).compute_at(out, x);
  const test::SimulatorCounts counts;
  expect_output(length - 9, 21, [](int x, int y) { return running_sum(x + 9, y); }, gpu());
  if (test::on_simulator()) {
    EXPECT_EQ(counts.of(SYLVITE_SIM_GLOBAL_LOAD_REQUESTS), length);
  }
}

TEST_F(AdvancingScan, ABlockScansTileByTileInSharedMemory) {
  ImageParam in = input();
  define_running_sum(in(r, y));
  out(x, y) = f(x, y);
  out.output_buffer().dim(0).set_min(0);
  out.tile(x, y, xo, yo, xi, yi, 16, 8).gpu_blocks(yo).gpu_threads(xi, yi);
  f.store_at(out, yo).compute_at(out, xo).gpu_threads(x, y).update().gpu_threads(y);
  in.in().compute_at(out, xo).store_in(MemoryType::GPUSharedAsync).gpu_copy(4).ring_buffer(2);
  const test::SimulatorCounts counts;
  expect_output(length, 13, running_sum, gpu());
  if (test::on_simulator()) {
    EXPECT_LE(counts.of(SYLVITE_SIM_ASYNC_COPY_BYTES), 112 * 16 * 4);
  }
  EXPECT_THAT(out.lowered_stmt(gpu().with_feature(Target::CUDACapability80)),
              testing::HasSubstr("f[32 by 1, 8 by 32] in GPUShared"));
}

} // namespace
} // namespace sylvite
