// Faults that users of GPU compilers report, at the edges of tiles and the limits of the hardware.
#include "support/device.h"
#include "support/pipelines.h"
#include "support/simulator.h"

namespace sylvite::test {
namespace {

class StagedUserCases : public PipelineTest {
protected:
  /// Each block stages `count` words of its own row.
  Func reversed_through_shared(int count) {
    Func tile("tile"), reversed("reversed");
    tile(x, y) = x * 3 + y;
    reversed(x, y) = tile(count - 1 - x, y) + tile(x, y) * 2;
    reversed.bound(x, 0, count).split(x, xo, xi, 256).reorder(xo, xi).gpu_blocks(y).gpu_threads(xi);
    tile.compute_at(reversed, y).store_in(MemoryType::GPUShared).split(x, xo, xi, 256).reorder(xo, xi).gpu_threads(xi);
    return reversed;
  }

  testing::AssertionResult runs_with_shared_kilobytes(int kilobytes) {
    const int count = kilobytes * 256;
    return holds(reversed_through_shared(count).realize({count, 2}, gpu),
                 [&](int i, int j) { return (count - 1 - i) * 3 + j + (i * 3 + j) * 2; });
  }
};

TEST_F(StagedUserCases, ATileThatGrowsAndShrinksGetsItsTrueMaximum) {
  // The step is at most 200, but each of its factors alone can reach 40 * 40.
  auto step = [](const auto &row) { return row * (40 - row) / 2; };
  f(x, y) = x + y;
  out(x, y) = f(x * step(Expr(y)), y) + f(0, y);
  out.bound(x, 0, 32).bound(y, 0, 41).gpu_blocks(y).gpu_threads(x);
  f.compute_at(out, y).store_in(MemoryType::GPUShared).split(x, xo, xi, 32).reorder(xo, xi).gpu_threads(xi);
  static unsigned shared_bytes;
  static decltype(&cuLaunchKernel) launch;
  launch = std::exchange(runtime::driver().cuLaunchKernel, [](auto... arguments) {
    shared_bytes = std::get<7>(std::tuple(arguments...));
    return launch(arguments...);
  });
  EXPECT_NO_THROW(EXPECT_TRUE(holds(out.realize({32, 41}, gpu), [&](int i, int j) { return i * step(j) + 2 * j; })));
  runtime::driver().cuLaunchKernel = launch;
  // Rounded up to the alignment, at most.
  constexpr unsigned widest = (31 * 200 + 1) * sizeof(int);
  EXPECT_THAT(shared_bytes, AllOf(testing::Ge(widest), testing::Le(widest + 128)));
}

TEST_F(StagedUserCases, LargeSharedTilesAreOptedInto) {
  EXPECT_TRUE(runs_with_shared_kilobytes(40));
  EXPECT_TRUE(runs_with_shared_kilobytes(100));
}

TEST_F(StagedUserCases, TooMuchSharedMemoryIsNamedAndLosesNothing) {
  const std::string message = call_error(reversed_through_shared(300 * 256), {300 * 256, 2}, Target("host-cuda"));
  EXPECT_THAT(message, AllOf(HasSubstr("307200 bytes of shared memory"), HasSubstr("tile (307200 bytes)")));
  sylvite_device_info_t device{};
  ASSERT_EQ(sylvite_get_device_info(nullptr, &device), 0);
  EXPECT_THAT(message, HasSubstr("allows " + std::to_string(device.max_shared_bytes_per_block)));
  EXPECT_TRUE(runs_with_shared_kilobytes(1));
}

TEST_F(StagedUserCases, TooManyThreadsAreNamedAndLoseNothing) {
  out(x, y) = x + y;
  out.gpu_tile(x, y, xi, yi, 64, 32);
  EXPECT_THAT(compile_error(out), HasSubstr("kernel of out needs a block of 2048 threads (64 x 32 x 1), but the limit "
                                            "is 1024"));
  const Param<int> rows("rows", 32);
  f(x, y) = x + y;
  f.gpu_tile(x, y, xi, yi, 64, rows);
  EXPECT_THAT(call_error(f, {64, 64}), AllOf(HasSubstr("2048"), HasSubstr("1024"), HasSubstr("f.yi")));
  EXPECT_TRUE(runs_with_shared_kilobytes(1));
}

TEST_F(StagedUserCases, ZeroPaddedRowsOfAnOddLength) {
  ImageParam rows(Float(32), 2, "rows");
  const RDom r(0, 48);
  f(x, y) = BoundaryConditions::constant_exterior(rows, 0.0F)(x, y);
  g(y) += (f(r, y) + 1) * (r + 1);
  out(y) = g(y);
  out.gpu_tile(y, yi, 8);
  g.compute_at(out, y).store_in(MemoryType::Register).gpu_threads(y);
  g.update().split(r, ro, ri, 16).reorder(ri, y, ro).gpu_threads(y);
  f.compute_at(g, ro).store_in(MemoryType::GPUSharedAsync).gpu_copy(4);
  rows.set(samples<float>({37, 11}));
  EXPECT_TRUE(holds<float>(out.realize({11}, gpu), [](int row, int) {
    return sum_over(48, [&](int k) { return ((k < 37 ? sample(k, row) : 0) + 1) * (k + 1); });
  }));
  EXPECT_THAT(out.compile_to_ptx(gpu), HasSubstr("cp.async"));
}

TEST_F(StagedUserCases, VectorizedAtomicsIntoSharedBins) {
  const RDom r(0, 1000);
  f(x) = 0.0F;
  f(clamp(in(r, 0) * 5 - 3, 0, 63)) += 1.0F;
  out(x) = f(x);
  out.bound(x, 0, 64).gpu_tile(x, xi, 64);
  const RVar lane("lane");
  f.compute_at(out, x).store_in(MemoryType::GPUShared).gpu_threads(x);
  f.update().atomic().split(r, ri, lane, 4).split(ri, ro, ri, 64).vectorize(lane).gpu_threads(ri);
  in.set(samples({1000, 1}));
  EXPECT_TRUE(holds<float>(out.realize({64}, gpu), [](int bin, int) {
    return sum_over(1000, [&](int i) { return sample(i) * 5 - 3 == bin ? 1 : 0; });
  }));
}

using KernelLimits = PipelineTest;

TEST_F(KernelLimits, VectorizedAtomicsIntoHalfPrecisionBins) {
  const RDom r(0, 1000);
  const RVar lane("lane");
  out(x) = cast<float16_t>(0);
  out(clamp(in(r, 0), 0, 14)) += cast<float16_t>(1);
  out.gpu_tile(x, xi, 16);
  out.update().atomic().split(r, ri, lane, 2).vectorize(lane).gpu_tile(ri, ro, ri, 64);
  in.set(samples({1000, 1}));
  EXPECT_TRUE(holds<float16_t>(out.realize({15}, gpu), [](int bin, int) {
    return sum_over(1000, [&](int i) { return sample(i) == bin ? 1 : 0; });
  }));
}

TEST_F(KernelLimits, TilesOfAnyWidthTouchOnlyTheOutput) {
  out(x, y) = in(x, y) * 2;
  out.gpu_tile(x, xi, 128);
  for (const int width : {1, 77, 128, 129}) {
    in.set(samples({width, 2}));
    Buffer<int> whole(400, 4);
    whole.fill(-1).set_min(-130, -1);
    out.realize(whole.cropped({{0, width}, {0, 2}}), gpu);
    EXPECT_TRUE(
        holds(whole, [&](int i, int j) { return i >= 0 && i < width && j >= 0 && j < 2 ? sample(i, j) * 2 : -1; }));
  }
}

TEST_F(KernelLimits, ATiledUpdateTouchesOnlyTheOutput) {
  out(x, y) = x;
  out(x, y) += in(x, y);
  out.gpu_tile(x, y, xi, yi, 16, 16).update().gpu_tile(x, y, xi, yi, 16, 16);
  in.set(samples({50, 50}));
  Buffer<int> whole(70, 70);
  whole.fill(-1);
  out.realize(whole.cropped({{0, 50}, {0, 50}}), gpu);
  EXPECT_TRUE(holds(whole, [](int i, int j) { return i < 50 && j < 50 ? i + sample(i, j) : -1; }));
}

TEST_F(KernelLimits, AnyNumberOfBlocksAlongYOrZ) {
  const Var z("z");
  out(x, y, z) = y + z * 3;
  out.gpu_blocks(x, y, z);
  for (const int count : {65535, 65536, 200000}) {
    const Buffer<int> along_y = out.realize({1, count, 1}, gpu);
    const Buffer<int> along_z = out.realize({1, 1, count}, gpu);
    EXPECT_TRUE(holds(along_y.sliced(2).sliced(0), [](int i, int) { return i; }));
    EXPECT_TRUE(holds(along_z.sliced(1).sliced(0), [](int i, int) { return i * 3; }));
  }
}

TEST_F(KernelLimits, AnEmptyOutputLaunchesNothing) {
  f(x, y) = x + y;
  out(x, y) = f(x - 1, y) + f(x + 1, y);
  f.compute_root().gpu_tile(x, y, xi, yi, 8, 8);
  out.gpu_tile(x, y, xi, yi, 8, 8);
  const SimulatorCounts counts;
  EXPECT_EQ(out.realize({0, 5}, gpu)[0].height(), 5);
  EXPECT_EQ(out.realize({5, 0}, gpu)[0].width(), 5);
  if (on_simulator()) {
    EXPECT_EQ(counts.of(SYLVITE_SIM_LAUNCHES), 0);
  }
}

} // namespace
} // namespace sylvite::test
