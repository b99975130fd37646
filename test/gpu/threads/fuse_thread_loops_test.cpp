// The thread loops of a block's stages become one body, and storage inside them gets a copy for each owner.
#include "gpu/kernel_outline.h"

namespace sylvite::test {
namespace {

class StagedFusion : public PipelineTest {
protected:
  StagedFusion() {
    f(x, y) = in(x, y);
    f(x, y) += 1;
    out(x, y) = f(x, y) + f(x + 2, y + 1);
    in.set(samples({23, 12}));
  }

  testing::AssertionResult is_right() const {
    return holds(out.realize({21, 11}, gpu), [](int i, int j) { return sample(i, j) + sample(i + 2, j + 1) + 2; });
  }

  std::string block_size() const {
    const auto [along_x, along_y, along_z] = kernel_after("fuse_thread_loops", out).threads;
    return ir::concat(along_x.extent, 'x', along_y.extent, 'x', along_z.extent);
  }
};

TEST_F(StagedFusion, TheBlockIsTheLargestOfEachAxis) {
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, x).gpu_threads(x).update().reorder(y, x).gpu_threads(y, x);
  EXPECT_EQ(block_size(), "10x10x1");
  EXPECT_EQ(outline(out, gpu, "fuse_thread_loops"), "f | f | out");
  EXPECT_TRUE(is_right());
}

TEST_F(StagedFusion, AStageWithoutThreadsRunsOnce) {
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, x);
  EXPECT_EQ(block_size(), "8x4x1");
  EXPECT_TRUE(is_right());
}

TEST_F(StagedFusion, TheConsumerMayHaveNoThreads) {
  out.tile(x, y, xi, yi, 8, 4).gpu_blocks(x, y);
  f.compute_at(out, x).gpu_threads(x, y);
  EXPECT_TRUE(is_right());
}

TEST_F(StagedFusion, TheBlockMayTakeItsSizeFromTheCall) {
  Param<int> width("width");
  out.gpu_tile(x, y, xi, yi, width, 2);
  f.compute_at(out, x).gpu_threads(x, y).update().gpu_threads(x, y);
  for (const int threads : {1, 5, 40}) {
    width.set(threads);
    EXPECT_TRUE(is_right());
  }
}

TEST_F(StagedFusion, AFuncMayBeComputedBetweenTheBlockLoops) {
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, y).gpu_threads(y);
  EXPECT_TRUE(is_right());
}

TEST_F(StagedFusion, EachRowOfThreadsGetsItsOwnStorage) {
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, yi).gpu_threads(x).update().gpu_threads(x);
  for (const MemoryType memory : {MemoryType::Auto, MemoryType::Global}) {
    f.store_in(memory);
    EXPECT_TRUE(is_right()) << memory;
  }
}

TEST_F(StagedFusion, EachThreadGetsItsOwnStorage) {
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, xi);
  for (const MemoryType memory : {MemoryType::Stack, MemoryType::GPUShared, MemoryType::Global}) {
    f.store_in(memory);
    EXPECT_TRUE(is_right()) << memory;
    EXPECT_EQ(outline(out), "f out");
  }
}

TEST_F(StagedFusion, WhatEveryThreadComputesForItselfHasACopyEachWhereverItIsStored) {
  Func counted("counted"), own("own"), result("result");
  counted(x, y) = x;
  counted(x, y) += y;
  own(x, y) = counted(x, y) * 2;
  result(x, y) = own(0, y) + x;
  result.gpu_tile(x, y, xi, yi, 8, 4);
  own.compute_at(result, yi).store_in(MemoryType::Register);
  for (const MemoryType memory : {MemoryType::GPUShared, MemoryType::Global}) {
    counted.compute_at(own, y).store_at(result, yi).store_in(memory);
    EXPECT_TRUE(holds(result.realize({21, 11}, gpu), [](int i, int j) { return 2 * j + i; })) << memory;
  }
}

TEST_F(StagedFusion, AThreadsStorageOfUnknownSizeIsGlobal) {
  Param<int> reach("reach", 3);
  g(x, y) = x * y;
  h(x, y) = g(x, y) + g(x + reach * (x % 3), y);
  h.gpu_tile(x, y, xi, yi, 8, 4);
  g.compute_at(h, xi);
  EXPECT_TRUE(holds(h.realize({21, 11}, gpu), [](int i, int j) { return (2 * i + 3 * (i % 3)) * j; }));
  EXPECT_THAT(h.compile_to_ptx(gpu), AllOf(Not(HasSubstr(".local")), Not(HasSubstr(".shared"))));
}

TEST_F(StagedFusion, KernelsMayRunInsideAParallelLoop) {
  out.split(y, yo, y, 4).parallel(yo).gpu_tile(x, y, xi, yi, 8, 2);
  f.compute_at(out, yo).gpu_tile(x, xi, 8);
  EXPECT_TRUE(is_right());
}

TEST_F(StagedFusion, ABarrierThatSomeThreadsWouldMissIsRefused) {
  g(x, y) = x + y;
  h(x, y) = g(x, y) + g(x + 1, y);
  Func triangle("triangle");
  triangle(x, y) = h(x, 0) + h(x, y);
  triangle.gpu_tile(x, y, xi, yi, 8, 4);
  h.compute_at(triangle, yi).gpu_threads(x);
  g.compute_at(h, y).gpu_threads(x);
  EXPECT_THAT(compile_error(triangle), HasSubstr("would reach a barrier a different number of times"));
}

TEST_F(StagedFusion, AVectorizedLoopMayLieOutsideTheThreads) {
  out.tile(x, y, xi, yi, 8, 4).gpu_blocks(x, y).gpu_threads(xi).vectorize(yi);
  f.compute_at(out, yi).gpu_threads(x);
  EXPECT_TRUE(is_right());
}

TEST_F(StagedFusion, AParallelLoopInAKernelIsRefused) {
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, x).parallel(y);
  EXPECT_THAT(compile_error(out), HasSubstr("The parallel loop f.y is inside a GPU kernel"));
}

} // namespace
} // namespace sylvite::test
