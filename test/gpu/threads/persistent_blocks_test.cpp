// Persistent blocks take every tile exactly once, whoever asks the counter.
#include "gpu/hopper_test.h"
#include "gpu/kernel_outline.h"

namespace sylvite::test {
namespace {

class PersistentBlocks : public PipelineTest {};

TEST_F(PersistentBlocks, EachTileOfAGridIsTakenOnce) {
  const Var plane("plane");
  Func counts("counts");
  counts(x, y, plane) = plane;
  counts(x, y, plane) += x + 100 * y;
  counts.gpu_tile(x, y, xi, yi, 4, 2).gpu_blocks(plane);
  counts.update().gpu_tile(x, y, xi, yi, 4, 2).gpu_blocks(plane).gpu_persistent();
  // From one tile to several for each block. The second call must find the counter cleared.
  for (const int side : {1, 37, 37}) {
    Buffer<int> found = counts.realize({side, side, 3}, gpu);
    for (int p = 0; p < 3; p++) {
      EXPECT_TRUE(holds(Buffer<int>(found.sliced(2, p)), [&](int i, int j) { return p + i + 100 * j; })) << side;
    }
  }
  EXPECT_THAT(counts.compile_to_ptx(gpu), HasSubstr("atom.global.add"));
  EXPECT_THAT(ir::concat(kernel_after("make_blocks_persistent", counts).blocks[0].extent), HasSubstr("gpu_sm_count"));
  EXPECT_NO_THROW(counts.realize({0, 5, 3}, gpu));
}

TEST_F(PersistentBlocks, OneTilesSharedMemoryIsReadBeforeTheNextFillsIt) {
  f(x, y) = in(x, y) * 2;
  out(x, y) = f(x, y) + f(x + 1, y + 1);
  in.set(samples({201, 21}));
  out.gpu_tile(x, y, xi, yi, 4, 2).gpu_persistent();
  f.compute_at(out, x).gpu_threads(x, y);
  EXPECT_TRUE(
      holds(out.realize({200, 20}, gpu), [](int i, int j) { return 2 * (sample(i, j) + sample(i + 1, j + 1)); }));
}

TEST_F(PersistentBlocks, SharedMemoryHoldsTheLargestTile) {
  f(x, y) = x + y;
  out(x, y) = f(x, y) + f(x, 0);
  out.gpu_tile(x, xi, 8).gpu_blocks(y).gpu_persistent();
  f.compute_at(out, x).gpu_threads(x);
  EXPECT_TRUE(holds(out.realize({24, 40}, gpu), [](int i, int j) { return 2 * i + j; }));
}

TEST_F(PersistentBlocks, ItNeedsBlockLoops) {
  out(x, y) = x + y;
  EXPECT_THAT([&] { out.gpu_persistent(); }, testing::ThrowsMessage<CompileError>(HasSubstr("Call gpu_blocks first")));
}

class TmaPersistentBlocks : public WithTma {
protected:
  TmaPersistentBlocks() {
    tile(x, y) = data(x, y);
    out(x, y) = tile(31 - x, y) + 1;
    out.bound(x, 0, 32).split(y, y, yi, 4).split(yi, group, yi, 4);
    out.gpu_blocks(y).gpu_persistent().gpu_warpgroups(group).gpu_threads(x, yi);
    tile.compute_at(out, y).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA).ring_buffer(2);
    data.set(samples({32, rows}));
  }

  static constexpr int rows = 1201;
  ImageParam data{Int(32), 2, "data"};
  Var x{"x"}, y{"y"}, yi{"yi"}, group{"group"};
  Func tile{"tile"}, out{"out"};
};

TEST_F(TmaPersistentBlocks, AProducerLoadsTheNextTileAhead) {
  EXPECT_THAT(compile_error(out, hopper), HasSubstr("Add async(), or remove the ring"));
  tile.async();
  EXPECT_TRUE(holds(out.realize({32, rows}, gpu), [](int i, int j) { return sample(31 - i, j) + 1; }));
  const ir::Launch kernel = kernel_after("elide_barriers", out, hopper);
  EXPECT_EQ(allocation_of(kernel, "tile").ring_slots, 2);
  EXPECT_FALSE(contains(kernel.body, [](const ir::Stmt &s) { return is_kept_barrier(s); }));
}

} // namespace
} // namespace sylvite::test
