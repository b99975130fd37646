// compute_with in kernels.
#include "schedule_test.h"
#include "support/simulator.h"
#include "tensor_operands.h"

namespace sylvite {
namespace {

class GpuComputeWith : public ScheduleTest {
protected:
  /// The regions of f and g differ at both ends.
  GpuComputeWith() {
    h(x, y) = pattern(x, y);
    f(x, y) = h(x, y) + 1;
    g(x, y) = h(x + 1, y) * 2;
    out(x, y) = f(x - 1, y - 2) + f(x, y + 1) + g(x + 3, y / 2);
  }

  static int expected(int x, int y) {
    return pattern(x - 1, y - 2) + pattern(x, y + 1) + 2 + pattern(x + 4, y / 2) * 2;
  }
};

TEST_F(GpuComputeWith, TwoRootFuncsShareAKernel) {
  out.gpu_tile(x, y, xi, yi, 8, 8);
  f.compute_root().gpu_tile(x, y, xi, yi, 8, 8);
  g.compute_root().gpu_tile(x, y, xi, yi, 8, 4);
  for (bool is_staged : {false, true}) {
    if (is_staged) {
      h.compute_at(f, x).gpu_threads(x, y);
    }
    for (const Var &level : {y, x, yi, xi}) {
      g.compute_with(f, level);
      const test::SimulatorCounts counts;
      expect_output(21, 13, expected, gpu());
      if (test::on_simulator()) {
        EXPECT_EQ(counts.of(SYLVITE_SIM_LAUNCHES), 2);
      }
    }
  }
}

TEST_F(GpuComputeWith, TwoOutputsShareAKernel) {
  f.gpu_tile(x, y, xi, yi, 8, 8);
  g.gpu_tile(x, y, xi, yi, 8, 8).compute_with(f, xi);
  h.compute_at(f, x).gpu_threads(x, y);
  const Realization both = Pipeline({f, g}).realize({21, 13}, gpu());
  expect_values(both[0], [](int x, int y) { return pattern(x, y) + 1; });
  expect_values(both[1], [](int x, int y) { return pattern(x + 1, y) * 2; });
}

TEST_F(GpuComputeWith, KernelsShareALoopOnTheHost) {
  f.compute_root().gpu_tile(x, xi, 8);
  g.compute_root().gpu_tile(x, xi, 16).compute_with(f, y);
  expect_output(21, 5, expected, gpu());
}

TEST_F(GpuComputeWith, FuncsOfABlockShareThreadLoops) {
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, x).gpu_threads(x, y);
  g.compute_at(out, x).gpu_threads(x, y);
  for (const Var &level : {x, y}) {
    g.compute_with(f, level, LoopAlignStrategy::AlignStart);
    expect_output(21, 13, expected, gpu());
  }
}

TEST_F(GpuComputeWith, FuncsOfAThreadShareSerialLoops) {
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, xi);
  g.compute_at(out, xi).compute_with(f, x);
  expect_output(21, 13, expected, gpu());
}

TEST_F(GpuComputeWith, GridsMustMatch) {
  f.compute_root().gpu_tile(x, y, xi, yi, 8, 8);
  g.compute_root().gpu_blocks(y).compute_with(f, y);
  expect_error("or of block loops", gpu());
}

using SharedProducts = test::StagedProduct;

TEST_P(SharedProducts, GateAndUpShareTheLoopOverK) {
  using test::small_number;
  ImageParam a(BFloat(16), 2, "a"), w(BFloat(16), 2, "w"), v(BFloat(16), 2, "v");
  const RDom k(0, a.width(), "k");
  Func gate("gate"), up("up");
  gate(x, y) += cast<float>(a(k, y)) * cast<float>(w(k, x));
  up(x, y) += cast<float>(a(k, y)) * cast<float>(v(k, x));
  out(x, y) = max(gate(x, y), 0) * up(x, y);
  out.tile(x, y, xi, yi, 32, 128).gpu_blocks(x, y);
  for (Func sums : {gate, up}) {
    sums.compute_at(out, x).update().split(k, ko, ki, 32).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko);
    sums.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi);
  }
  for (const Func &tile : {a.in(), w.in(), v.in()}) {
    GetParam().apply(tile, gate, ko);
  }
  a.set(test::small_numbers({136, 130}, 1));
  w.set(test::small_numbers({136, 24}, 2));
  v.set(test::small_numbers({136, 24}, 3));
  for (const VarOrRVar &level : {VarOrRVar(ko), VarOrRVar(yw)}) {
    up.update().compute_with(gate.update(), level);
    const Buffer<float> got = out.realize({24, 130}, GetParam().target());
    got.for_each_element([&](int i, int j) {
      int first = 0, second = 0;
      for (int r = 0; r < 136; r++) {
        first += small_number(r, j, 1) * small_number(r, i, 2);
        second += small_number(r, j, 1) * small_number(r, i, 3);
      }
      ASSERT_EQ(got(i, j), std::max(first, 0) * second) << "at " << i << ", " << j;
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Stagings, SharedProducts, testing::ValuesIn(test::stagings),
                         testing::PrintToStringParamName());

} // namespace
} // namespace sylvite
