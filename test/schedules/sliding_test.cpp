#include <cstdlib>
#include <random>
#include <string>

#include "schedule_test.h"

namespace sylvite {
namespace {

using testing::HasSubstr;

class Sliding : public ScheduleTest {
protected:
  void define_blur(bool counts = true) {
    f(x, y) = counts ? counted(pattern(x, y)) : pattern(x, y);
    out(x, y) = f(x, y - 1) + f(x, y) + f(x, y + 1);
  }
  static int blur(int x, int y) { return 3 * pattern(x, y); }
};

TEST_F(Sliding, ComputesEachRowOnceAndKeepsFour) {
  define_blur();
  f.store_root().compute_at(out, y);
  expect_output(50, 40, blur);
  EXPECT_EQ(calls, 50 * 42);
  EXPECT_GT(largest_allocation, 0U);
  EXPECT_LE(largest_allocation, 50 * 4 * sizeof(int) + 64);
}

TEST_F(Sliding, WorksInTwoDimensionsAtOnce) {
  f(x, y) = counted(pattern(x, y));
  out(x, y) = f(x - 1, y) + f(x, y) + f(x, y - 1);
  f.store_root().compute_at(out, x);
  expect_output(10, 10, [](int x, int y) { return pattern(x - 1, y) + pattern(x, y) + pattern(x, y - 1); });
  EXPECT_EQ(calls, 11 * 11);
}

TEST_F(Sliding, GoesBackwards) {
  f(x, y) = counted(pattern(x, y));
  out(x, y) = f(x, -y) + f(x, 1 - y);
  f.store_root().compute_at(out, y);
  expect_output(5, 20, [](int x, int y) { return pattern(x, -y) + pattern(x, 1 - y); });
  EXPECT_EQ(calls, 5 * 21);
}

TEST_F(Sliding, RunsOnAcrossTheTilesOfASplit) {
  define_blur();
  out.split(y, yo, yi, 4, TailStrategy::GuardWithIf);
  f.store_root().compute_at(out, yi);
  expect_output(5, 19, blur);
  EXPECT_EQ(calls, 5 * 21);
}

TEST_F(Sliding, StartsAfreshInEachParallelStrip) {
  define_blur();
  out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 4);
  f.store_at(out, yo).compute_at(out, yi).vectorize(x, 4);
  expect_output(16, 32, blur);
  EXPECT_EQ(calls, 16 * 10 * 4);
}

TEST_F(Sliding, SkipsIterationsThatNeedNothingNew) {
  f(x, y) = counted(pattern(x, y));
  out(x, y) = f(0, y / 4);
  f.store_root().compute_at(out, x);
  expect_output(6, 16, [](int, int y) { return pattern(0, y / 4); });
  EXPECT_EQ(calls, 4);
}

TEST_F(Sliding, AppliesEachUpdateOnce) {
  RDom r(0, 3);
  f(x, y) = pattern(x, y);
  f(x, y) += counted(r);
  out(x, y) = f(x, y) + f(x, y + 1);
  f.store_root().compute_at(out, y).split(y, yo, yi, 4).update().split(y, yo, yi, 3);
  expect_output(4, 9, [](int x, int y) { return pattern(x, y) + pattern(x, y + 1) + 6; });
  EXPECT_EQ(calls, 4 * 10 * 3);
}

TEST_F(Sliding, LeavesAScatterAlone) {
  RDom r(1, 9);
  f(x, y) = x;
  f(x, r) = f(x, 0) + r * (r + 1) / 2;
  out(x, y) = f(x, y);
  f.store_root().compute_at(out, y);
  expect_output(3, 10, [](int x, int y) { return x + y * (y + 1) / 2; });
  f.fold_storage(y, 4);
  expect_error("f cannot be folded in y, because an update stores to other points");
}

TEST_F(Sliding, SlidesEachStageOfAChain) {
  f(x, y) = counted(pattern(x, y));
  g(x, y) = counted(f(x, y - 1) + f(x, y + 1));
  out(x, y) = g(x, y - 1) + g(x, y + 1);
  f.store_root().compute_at(out, y);
  g.store_root().compute_at(out, y);
  expect_output(3, 20, [](int x, int y) { return 4 * pattern(x, y); });
  EXPECT_EQ(calls, 3 * (24 + 22));
}

TEST_F(Sliding, FoldsByTheFactorGiven) {
  define_blur();
  f.store_root().compute_at(out, y).fold_storage(y, 3);
  expect_output(100, 30, blur);
  EXPECT_EQ(calls, 100 * 32);
  EXPECT_LE(largest_allocation, 100 * 3 * sizeof(int) + 64);
  f.fold_storage(y, 2);
  expect_error<RuntimeError>("The fold factor of f in y is 2, but 3 are needed at once");
}

TEST_F(Sliding, RefusesFoldsWithNoStorage) {
  define_blur();
  f.fold_storage(y, 4);
  expect_error("f is inlined, so it has no loops or storage of its own, but its schedule has fold_storage()");
  f.compute_at(out, y);
  out.fold_storage(y, 4);
  expect_error("out cannot be folded in y, because it is an output");
}

TEST_F(Sliding, SlidesInsideAGpuThread) {
  define_blur(false);
  Var strip("strip");
  out.split(y, strip, yi, 8).reorder(yi, x, strip).gpu_tile(x, strip, xo, yo, xi, y, 8, 2);
  f.store_at(out, xi).compute_at(out, yi);
  expect_output(19, 37, blur, gpu());
  EXPECT_THAT(out.lowered_stmt(gpu()), HasSubstr("% 4"));
  out.unroll(yi);
  f.fold_storage(y, 3).unroll(y).store_in(MemoryType::Register);
  expect_output(19, 37, blur, gpu());
  f.fold_storage(y, 2);
  expect_error("must provably fit in 2", gpu());
}

TEST_F(Sliding, RecomputesWhatAGpuBlockShares) {
  define_blur(false);
  out.split(x, xo, xi, 8).reorder(xi, y, xo).gpu_blocks(xo).gpu_threads(xi).bound(y, 0, 6);
  f.store_at(out, xo).compute_at(out, y).gpu_threads(x);
  expect_output(19, 6, blur, gpu());
  f.fold_storage(y, 4);
  expect_error("folding storage that the threads of a GPU block share is unsupported", gpu());
}

TEST_F(Sliding, SlidesKernelsFromTheHost) {
  define_blur(false);
  out.split(y, yo, yi, 4).gpu_tile(x, xo, xi, 8).reorder(yi, xi, xo, yo);
  f.store_root().compute_at(out, yo).gpu_tile(x, y, xi, yi, 8, 2);
  expect_output(11, 14, blur, gpu());
}

/// Access patterns that jump, stall and turn round, under random splits, tails and levels.
TEST_F(Sliding, NeverChangesTheAnswer) {
  const char *asked = std::getenv("SYLVITE_SLIDING_CASES");
  for (int seed = 0; seed < (asked != nullptr ? std::stoi(asked) : 24); seed++) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    auto below = [&](int n) { return static_cast<int>(random() % n); };
    const int kinds[] = {below(7), below(7), below(3), below(3)};
    auto at = [](int kind, const Expr &v, const Expr &other) {
      const Expr choices[] = {v, v / 2, clamp(v, 2, 6), 9 - v, 2 * v, v % 5, v + other};
      return choices[kind];
    };
    ImageParam input(Int(32), 2, "input");
    auto define = [&](Func &first, Func &second, Func &last) {
      first(x, y) = input(x, y) + 1;
      second(x, y) = first(x, y - 1) + 2 * first(x + 1, y + 1);
      if (seed % 3 == 0) {
        second(x, y) += x;
      }
      Expr column = at(kinds[0], x, y), row = at(kinds[1], y, x);
      last(x, y) = second(column, row) + 3 * second(column + kinds[2], row + kinds[3]);
    };
    Func a("a"), b("b"), c("c"), plain_a, plain_b, plain_c;
    define(a, b, c);
    define(plain_a, plain_b, plain_c);

    const TailStrategy tails[] = {TailStrategy::GuardWithIf, TailStrategy::ShiftInwards, TailStrategy::RoundUp};
    c.split(y, yo, yi, 2 + below(3), tails[below(2)]).split(x, xo, xi, 2 + below(3), tails[below(2)]);
    std::vector<VarOrRVar> loops{xi, xo, yi, yo};
    std::swap(loops[below(4)], loops[below(4)]);
    c.reorder(loops);
    auto level = [&](int depth) { return depth < 4 ? LoopLevel(c, loops[depth]) : LoopLevel::root(); };
    const int inner = below(4), outer = inner + below(5 - inner);
    b.compute_at(level(inner)).store_at(level(inner + 1 + below(4 - inner)));
    b.split(below(2) == 0 ? x : y, xo, xi, 2 + below(3), tails[below(3)]);
    a.compute_at(level(outer)).store_at(level(outer + below(5 - outer)));
    if (below(3) == 0) {
      b.async();
      a.async();
    }

    Buffer<int> values(80, 80);
    values.set_min(-30, -30);
    values.for_each_element([&](int column, int row) { values(column, row) = below(1000); });
    input.set(values);
    for (int size : {4, 11}) {
      Buffer<int> expected = plain_c.realize({size + 2, size});
      expect_values(c.realize({size + 2, size}), [&](int column, int row) { return expected(column, row); });
    }
  }
}

TEST_F(Sliding, ReadsNoMoreOfAnInput) {
  ImageParam input(Int(32), 2, "input");
  f(x, y) = input(x, y) + input(x, 20 - y);
  out(x, y) = f(x, y / 2) + f(x, y / 2 + 1);
  f.store_root().compute_at(out, y).vectorize(y, 4);
  out.infer_input_bounds({4, 10});
  EXPECT_EQ(input.get().dim(1).min(), 0);
  EXPECT_EQ(input.get().dim(1).max(), 20);
}

TEST_F(Sliding, AChainStartsEarlySoThatEachStageKeepsOnlyItsTaps) {
  f(x, y) = counted(pattern(x, y));
  g(x, y) = counted(f(x, y - 1) + f(x, y) + f(x, y + 1));
  h(x, y) = g(x, y - 1) + g(x, y) + g(x, y + 1);
  out(x, y) = h(x, y - 1) + h(x, y) + h(x, y + 1);
  out.split(y, yo, yi, 16).parallel(yo);
  for (Func stage : {f, g, h}) {
    stage.store_at(out, yo).compute_at(out, yi).fold_storage(y, 4);
  }
  expect_output(8, 32, [](int x, int y) { return 27 * pattern(x, y); });
  EXPECT_EQ(calls, 2 * 8 * (22 + 20));
}

} // namespace
} // namespace sylvite
