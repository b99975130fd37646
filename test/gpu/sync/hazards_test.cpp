// Hazards between warpgroups, engines and proxies. On the simulator, a run also proves that there is no race.
#include "gpu/hopper_test.h"
#include "gpu/kernel_outline.h"

namespace sylvite::test {
namespace {

using StagedHazards = PipelineTest;

TEST_F(StagedHazards, AWarpgroupsBarrierOrdersGlobalMemory) {
  f(x, y) = x + 100 * y;
  out(x, y) = f(127 - x, y);
  out.bound(x, 0, 128).split(y, y, t, 2).gpu_blocks(y).gpu_warpgroups(t).gpu_threads(x);
  f.compute_at(out, t).store_in(MemoryType::Global).gpu_threads(x);
  EXPECT_EQ(outline(out), "f | out");
  EXPECT_TRUE(holds(out.realize({128, 4}, gpu), [](int i, int j) { return 127 - i + 100 * j; }));
}

TEST_F(StagedHazards, AWarpgroupsBarrierOrdersTheStepsOfAnUpdate) {
  const RDom r(0, 128, 1, 3);
  out(x, y) = x;
  out(r.x + 128 * r.y, y) = out(127 - r.x + 128 * (r.y - 1), y) + 1;
  out.gpu_tile(x, xi, 32);
  out.update().allow_race_conditions().split(y, y, t, 2).gpu_blocks(y).gpu_warpgroups(t).gpu_threads(r.x);
  EXPECT_EQ(outline(out), "{ out | }");
  EXPECT_TRUE(holds(out.realize({512, 4}, gpu),
                    [](int i, int) { return (i / 128 % 2 == 0 ? i % 128 : 127 - i % 128) + i / 128; }));
}

ir::Stmt without_barriers(const ir::Stmt &s) {
  return s.kind() == ir::StmtKind::Barrier
             ? ir::Stmt()
             : map_children(s, [](const ir::Stmt &child) { return without_barriers(child); });
}

TEST_F(StagedHazards, ACollisionThatNoBarrierCouldOrderIsTheCompilersFault) {
  f(x) = x * 3;
  out(x) = f(x) + f(x + 1);
  out.gpu_tile(x, xi, 64);
  f.compute_at(out, x).gpu_threads(x);
  ir::Module module = ir::lower(ir::snapshot(out.pipeline()).program, gpu, nullptr, "pack_shared");
  module.body = without_barriers(module.body);
  EXPECT_THAT(message_of<InternalError>([&] { finish_lowering(module, "pack_shared"); }),
              HasSubstr("a write to f has no barrier before another thread uses its bytes"));
}

TEST_F(StagedHazards, StorageOfVariableSizeCollidesOnlyWhereItOverlaps) {
  const Param<int> reach("reach", 2, 0, 8);
  f(x, y) = Tuple(x + y, x - y);
  out(x, y) = f(x, y)[0] + f(x + reach, y)[1];
  out.split(x, x, xi, 32).split(y, y, yi, 5).reorder(xi, yi, x, y).gpu_blocks(x, y).gpu_threads(xi);
  f.compute_at(out, yi).ring_buffer(3).gpu_threads(x);
  EXPECT_EQ(occurrences(outline(out), "|"), 1);
  EXPECT_TRUE(holds(out.realize({64, 10}, gpu), [](int i, int) { return 2 * i + 2; }));
}

class StagedEngines : public WithTma {
protected:
  std::string kernel() const { return ir::concat(kernel_after("elide_barriers", out, gpu).body); }

  Func by_tma(Func tile, const Var &level) {
    return tile.compute_at(out, level).store_in(MemoryType::GPUSharedAsync).gpu_copy(CopyEngine::TMA);
  }

  /// A warpgroup takes 32 x 4 points a step, for 3 steps.
  void take_steps() {
    out.bound(x, 0, 32).split(y, y, yi, 4).split(y, y, step, 3).split(yi, group, yi, 4);
    out.gpu_blocks(y).gpu_warpgroups(group).gpu_threads(x, yi);
  }

  Var x{"x"}, y{"y"}, xi{"xi"}, yi{"yi"}, step{"step"}, group{"group"};
  Func f{"f"}, g{"g"}, out{"out"};
  ImageParam in{Int(32), 2, "in"};
};

TEST_F(StagedEngines, ATmaStoreLandsBeforeThreadsReadIt) {
  f(x, y) = x + 100 * y;
  g(x, y) = f(x, y);
  out(x, y) = g(31 - x, y) + 1;
  take_steps();
  f.compute_at(out, step).store_in(MemoryType::GPUShared).gpu_threads(x, y);
  g.compute_at(out, step).store_in(MemoryType::Global).gpu_copy(CopyEngine::TMA);
  EXPECT_TRUE(holds(out.realize({32, 24}, gpu), [](int i, int j) { return 32 - i + 100 * j; }));
  // The next step's store overwrites what this one's threads read.
  EXPECT_THAT(out.compile_to_ptx(gpu), AllOf(HasSubstr("cp.async.bulk.wait_group 0"), Not(HasSubstr("ld.global.nc")),
                                             HasSubstr("fence.proxy.async.global")));
}

TEST_F(StagedEngines, ThreadsFenceTheirReadsBeforeTmaRefills) {
  f(x, y) = in(x, y);
  out(x, y) = f(31 - x, y);
  take_steps();
  in.set(samples({32, 24}));
  for (const int variant : {1, 2, 3, 4}) {
    by_tma(f, step).ring_buffer(2 - variant % 2);
    if (variant > 2) {
      f.async();
    }
    EXPECT_EQ(occurrences(kernel(), "fence.proxy.async"), 1) << kernel();
    EXPECT_TRUE(holds(out.realize({32, 24}, gpu), [](int i, int j) { return sample(31 - i, j); }));
  }
}

TEST_F(StagedEngines, ATileThatIsFilledOnceNeedsNoFence) {
  f(x, y) = in(x, y);
  out(x, y) = f(x, y) + 1;
  out.gpu_tile(x, y, xi, yi, 32, 4);
  by_tma(f, x);
  EXPECT_THAT(kernel(), Not(HasSubstr("fence")));
  const Buffer<int> image = samples({64, 8});
  out.compile_to_callable({in}, gpu)(image, image);
  EXPECT_TRUE(holds(image, [](int i, int j) { return sample(i, j) + 1; }));
}

TEST_F(StagedEngines, EachWarpgroupMayHaveItsOwnTile) {
  f(x, y) = in(x, y);
  out(x, y) = f(31 - x, y);
  out.bound(x, 0, 32).split(y, y, yi, 4).split(y, y, step, 3).split(y, y, group, 2);
  out.gpu_blocks(y).gpu_warpgroups(group).gpu_threads(x, yi);
  in.set(samples({32, 48}));
  by_tma(f, step).ring_buffer(2);
  EXPECT_TRUE(holds(out.realize({32, 48}, gpu), [](int i, int j) { return sample(31 - i, j); }));
}

TEST_F(StagedEngines, ARowOfThreadsMayNot) {
  f(x, y) = in(x, y);
  out(x, y) = f(x, y);
  out.gpu_tile(x, y, xi, yi, 32, 4);
  by_tma(f, yi);
  EXPECT_THAT(compile_error(out, gpu), HasSubstr("Compute it outside the thread loops"));
}

} // namespace
} // namespace sylvite::test
