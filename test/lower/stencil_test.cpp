// One three-stage clamped stencil and some data-dependent lookups, under many schedules, give one answer.
#include <algorithm>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

class Stencil : public PipelineTest {
protected:
  Stencil() {
    clamped(x, y) = BoundaryConditions::repeat_edge(in)(x, y);
    f(x, y) = clamped(x - 1, y) + 2 * clamped(x + 2, y);
    g(x, y) = f(x, y - 2) - 3 * f(x, y + 1);
    out(x, y) = g(x - 1, y - 1) + 5 * g(x + 1, y + 1) + f(x, y);
  }

  void check(const Target &target, int least_size = 1) {
    for (const auto &[columns, rows] : {std::pair{37, 21}, {64, 32}, {least_size, least_size}}) {
      const int width = columns, height = rows;
      in.set(samples({width, height}));
      auto input = [&](int i, int j) { return sample(std::clamp(i, 0, width - 1), std::clamp(j, 0, height - 1)); };
      auto first = [&](int i, int j) { return input(i - 1, j) + 2 * input(i + 2, j); };
      auto second = [&](int i, int j) { return first(i, j - 2) - 3 * first(i, j + 1); };
      EXPECT_TRUE(holds(out.realize({width, height}, target),
                        [&](int i, int j) { return second(i - 1, j - 1) + 5 * second(i + 1, j + 1) + first(i, j); }));
    }
  }

  Func clamped{"clamped"};
};
using StagedStencil = Stencil;

TEST_F(Stencil, Inlined) {
  check(cpu);
}

TEST_F(Stencil, VectorsAtTheRoot) {
  f.compute_root().vectorize(x, 8);
  g.compute_root().parallel(y);
  check(cpu);
}

TEST_F(Stencil, ParallelTiles) {
  out.tile(x, y, xi, yi, 16, 8).fuse(x, y, t).parallel(t).vectorize(xi, 4);
  f.compute_at(out, t).vectorize(x, 4);
  g.compute_at(out, yi).store_at(out, t);
  check(cpu, 16);
}

TEST_F(Stencil, HoistedAndRearrangedStorage) {
  out.tile(x, y, xi, yi, 8, 4, TailStrategy::GuardWithIf);
  f.compute_at(out, x).hoist_storage_root().reorder_storage(y, x).align_storage(y, 16);
  g.compute_at(out, xi).hoist_storage(out, y);
  clamped.compute_at(f, y).store_at(out, x).align_bounds(x, 4);
  check(cpu);
}

TEST_F(Stencil, AKernelForEachStage) {
  for (Func stage : {f, g, out}) {
    stage.compute_root().gpu_tile(x, y, xi, yi, 16, 4);
  }
  check(gpu);
}

TEST_F(Stencil, HostThenGpuThenHost) {
  f.compute_root().vectorize(x, 4);
  g.compute_root().gpu_tile(x, y, xi, yi, 8, 8);
  check(gpu);
}

TEST_F(Stencil, GpuThenHostThenGpuInStrips) {
  out.split(y, yo, y, 12).gpu_tile(x, y, xi, yi, 8, 8);
  f.compute_at(out, yo).gpu_tile(x, y, xi, yi, 8, 8);
  g.compute_at(out, yo);
  check(gpu);
}

TEST_F(Stencil, EachThreadComputesItsOwn) {
  out.gpu_tile(x, y, xi, yi, 8, 8);
  f.compute_at(out, xi);
  g.compute_at(out, xi).store_in(MemoryType::Register).unroll(x).unroll(y);
  check(gpu);
}

TEST_F(StagedStencil, AllInShared) {
  out.gpu_tile(x, y, xi, yi, 16, 8);
  for (Func stage : {clamped, f, g}) {
    stage.compute_at(out, x).gpu_threads(x, y);
  }
  check(gpu);
  check(gpu.with_feature(Target::NoBarrierElision));
}

TEST_F(StagedStencil, FewerThreadsThanPoints) {
  out.tile(x, y, xi, yi, 16, 16).gpu_blocks(x, y).split(yi, yi, t, 4).reorder(t, xi, yi).gpu_threads(xi, yi);
  clamped.compute_at(out, x).gpu_copy();
  f.compute_at(out, x).tile(x, y, xi, yi, 16, 4).gpu_threads(xi, yi);
  g.compute_at(out, x).fuse(x, y, t).split(t, xo, t, 16).gpu_threads(t);
  check(gpu);
}

TEST_F(StagedStencil, NestedLevels) {
  out.tile(x, y, xi, yi, 16, 12).gpu_blocks(x, y).split(yi, yo, yi, 5).gpu_threads(xi, yi);
  f.compute_at(out, x).gpu_threads(x);
  g.compute_at(out, yo).gpu_threads(x, y);
  clamped.compute_at(f, y).gpu_threads(x);
  check(gpu);
}

TEST_F(StagedStencil, AsynchronousClampedTile) {
  out.gpu_tile(x, y, xi, yi, 16, 8, TailStrategy::ShiftInwards);
  clamped.compute_at(out, x).store_in(MemoryType::GPUSharedAsync).gpu_copy(4);
  f.compute_at(out, x).gpu_threads(x, y);
  check(gpu, 16);
}

class StagedLookup : public DeviceTest {
protected:
  StagedLookup() { in.set(samples({45, 9})); }

  void tile_and_compute_inside(const std::vector<Func> &producers) {
    out.tile(x, y, xi, yi, 16, 4);
    if (on_gpu) {
      out.gpu_blocks(x, y).gpu_threads(xi, yi);
    } else {
      out.vectorize(xi, 4);
    }
    for (Func producer : producers) {
      producer.compute_at(out, x);
      if (on_gpu) {
        producer.gpu_threads(x);
      } else {
        producer.vectorize(x, 8, TailStrategy::RoundUp);
      }
    }
  }
};
SYLVITE_ON_BOTH_DEVICES(StagedLookup);

TEST_P(StagedLookup, ByANarrowType) {
  f(x) = x * x;
  out(x, y) = f(cast<uint8_t>(in(x, y) * 29));
  tile_and_compute_inside({f});
  EXPECT_TRUE(holds(out.realize({45, 9}, target),
                    [](int i, int j) { return (sample(i, j) * 29 % 256) * (sample(i, j) * 29 % 256); }));
}

TEST_P(StagedLookup, ByTheValueRangeOfAFunc) {
  f(x, y) = clamp(BoundaryConditions::repeat_edge(in)(x, y), 3, 9);
  g(x, y) = in(f(x, y), 0) + in(x % 2, f(x + 1, y) - 3);
  out(x, y) = g(x, y) + 1;
  tile_and_compute_inside({f, g});
  auto index = [](int i, int j) { return std::clamp(sample(std::min(i, 44), j), 3, 9); };
  EXPECT_TRUE(holds(out.realize({45, 9}, target),
                    [&](int i, int j) { return sample(index(i, j), 0) + sample(i % 2, index(i + 1, j) - 3) + 1; }));
}

TEST_P(StagedLookup, WithNoBoundIsRefused) {
  f(x) = x;
  out(x, y) = f(in(x, y));
  tile_and_compute_inside({f});
  EXPECT_THAT(compile_error(out, target),
              AllOf(HasSubstr("out accesses f at an unbounded coordinate in dimension 0"), HasSubstr("clamp()")));
}

} // namespace
} // namespace sylvite::test
