#include "schedule_test.h"

namespace sylvite {
namespace {

class Memoize : public ScheduleTest {
protected:
  ~Memoize() override {
    sylvite_memoization_cache_cleanup();
    sylvite_memoization_cache_set_size(0);
  }

  /// How many points one call of `out` computes. Its values must be the pattern plus `offset`.
  int calls_of(Pipeline &pipeline, int offset, int width = 8) {
    calls = 0;
    expect_values(pipeline.realize({width, 4}), [&](int x, int y) { return pattern(x, y) + offset; });
    return calls;
  }

  Param<int> shift{"shift", 1};
};

TEST_F(Memoize, KeepsResultsByParamsAndRegion) {
  Param<int> later("later", 0);
  g(x, y) = counted(pattern(x, y)) + shift;
  f(x, y) = g(x, y);
  out(x, y) = f(x, y) + later;
  g.compute_root();
  f.compute_root().memoize();
  Pipeline pipeline = pipeline_of(out);
  EXPECT_EQ(calls_of(pipeline, 1), 32);
  later.set(10);
  EXPECT_EQ(calls_of(pipeline, 11), 0);
  EXPECT_EQ(calls_of(pipeline, 11, 9), 36);
  shift.set(2);
  EXPECT_EQ(calls_of(pipeline, 12), 32);
  shift.set(1);
  EXPECT_EQ(calls_of(pipeline, 11), 0);
}

TEST_F(Memoize, ForgetsByKeyAndBySize) {
  f(x, y) = counted(pattern(x, y)) + shift;
  out(x, y) = f(x, y);
  out.parallel(y);
  f.compute_at(out, y).memoize(EvictionKey(7));
  Pipeline pipeline = pipeline_of(out);
  EXPECT_EQ(calls_of(pipeline, 1), 32);
  sylvite_memoization_cache_evict(6);
  EXPECT_EQ(calls_of(pipeline, 1), 0);
  sylvite_memoization_cache_evict(7);
  EXPECT_EQ(calls_of(pipeline, 1), 32);
  sylvite_memoization_cache_set_size(1);
  EXPECT_EQ(calls_of(pipeline, 1), 32);
}

TEST_F(Memoize, SeesAChangeInABuffer) {
  Buffer<int> table(1);
  table(0) = 3;
  f(x, y) = counted(pattern(x, y)) + table(Expr(0));
  out(x, y) = f(x, y);
  f.compute_root().memoize();
  Pipeline pipeline = pipeline_of(out);
  EXPECT_EQ(calls_of(pipeline, 3), 32);
  EXPECT_EQ(calls_of(pipeline, 3), 0);
  table(0) = 4;
  EXPECT_EQ(calls_of(pipeline, 4), 32);
}

TEST_F(Memoize, NeedsATagForAnImage) {
  ImageParam image(Int(32), 1, "image");
  image.set(Buffer<int>(1).fill(5));
  g(x, y) = image(0);
  h(x, y) = g(x, y);
  g.compute_root().memoize();
  EXPECT_THAT([&] { h.compile_jit(); }, testing::ThrowsMessage<CompileError>(testing::HasSubstr("memoize_tag")));

  f(x, y) = counted(pattern(x, y)) + memoize_tag(image(0), shift);
  out(x, y) = f(x, y);
  f.compute_root().memoize();
  Pipeline pipeline = pipeline_of(out);
  EXPECT_EQ(calls_of(pipeline, 5), 32);
  image.get().as<int>().fill(6);
  EXPECT_EQ(calls_of(pipeline, 5), 0);
  shift.set(2);
  EXPECT_EQ(calls_of(pipeline, 6), 32);
}

TEST_F(Memoize, SkipsAKernel) {
  f(x, y) = pattern(x, y) + shift;
  out(x, y) = f(x, y);
  f.compute_root().memoize().gpu_tile(x, y, xi, yi, 4, 4);
  out.gpu_tile(x, y, xi, yi, 4, 4);
  for (const int value : {1, 2, 1, 2}) {
    shift.set(value);
    expect_values(out.realize({8, 4}, gpu()), [&](int x, int y) { return pattern(x, y) + value; });
  }
}

} // namespace
} // namespace sylvite
