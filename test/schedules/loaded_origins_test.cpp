// Tiles whose origins are loaded from memory: paged caches and experts.
#include <climits>

#include "schedule_test.h"
#include "support/simulator.h"
#include "tensor_operands.h"

namespace sylvite {
namespace {

using test::small_number;
using test::small_numbers;
using test::table_of;

using LoadedOrigins = ScheduleTest;

TEST_F(LoadedOrigins, AProducerComputesOnlyTheRowThatIsPicked) {
  const std::vector<int> rows{5, INT_MAX, 0, INT_MIN, 99};
  const Buffer<int> table = table_of(rows);
  f(x, y) = counted(pattern(x, y));
  out(x, y) = f(x, clamp(table(y), 0, 99)) + f(x, clamp(table(y), 0, 99) + 1);
  f.compute_at(out, y);
  expect_output(7, 5, [&](int x, int y) { return 2 * pattern(x, std::clamp(rows[y], 0, 99)) + 1000; });
  EXPECT_EQ(calls, 7 * 5 * 2);
}

TEST_F(LoadedOrigins, ATableThatIsWrittenInTheLoopIsNotOneValue) {
  const RDom r(0, 3, 0, 2);
  g(x) = (x * 3 + 1) % 10;
  f(x) = 0;
  f(r.y) = g(clamp(f(r.y), 0, 9)) + r.x * 0;
  out(x, y) = f(x);
  f.compute_root();
  g.compute_at(f, r.y);
  expect_output(2, 1, [](int, int) { return 3; });
}

TEST_F(LoadedOrigins, AWindowStillSlidesBesideALoadedOffset) {
  const Buffer<int> table = table_of({0, 1, 1, 0, 1, 0});
  f(x, y) = counted(pattern(x, y));
  out(x, y) = f(x + clamp(table(y), 0, 1), y) + f(x, y + 1);
  f.store_root().compute_at(out, y);
  expect_output(4, 6, [&](int x, int y) { return pattern(x + table(y), y) + pattern(x, y + 1); });
  EXPECT_EQ(calls, 5 * 7);
}

TEST_F(LoadedOrigins, TilesPastTheEdgeReadNoMoreOfTheTable) {
  const Buffer<int> table = table_of({3, 900, 1, -4, 2});
  f(x, y) = pattern(x, y);
  out(x, y) = f(x, clamp(table(y), 0, 900)) + f(x + 1, clamp(table(y), 0, 900));
  out.gpu_tile(x, y, xi, yi, 8, 4);
  f.compute_at(out, yi).gpu_threads(x);
  expect_output(11, 5, [&](int x, int y) { return 2 * pattern(x, std::clamp(table(y), 0, 900)) + 7; }, gpu());
}

TEST_F(LoadedOrigins, TheTableMayBeComputedInTheKernel) {
  const Buffer<int> table = table_of({3, 7, 1, 0, 2});
  g(y) = table(y) * 1000;
  f(x, y) = pattern(x, y);
  out(x, y) = f(x, clamp(g(y), 0, 1 << 20)) + f(x + 1, clamp(g(y), 0, 1 << 20));
  out.tile(x, y, xi, yi, 32, 4).gpu_blocks(x, y).gpu_threads(xi);
  g.compute_at(out, x).gpu_threads(y);
  f.compute_at(out, yi).gpu_threads(x).bound_storage(y, 1);
  expect_output(40, 5, [&](int x, int y) { return 2 * pattern(x, table(y) * 1000) + 7; }, gpu());
}

class LoadedTiles : public test::StagedProduct {
protected:
  void multiply(const RVar &k, int depth) {
    product.update().split(k, ko, ki, depth).split(y, yw, yi, 64).reorder(x, yi, ki, yw, ko);
    product.update().gpu_warpgroups(yw).tile_matmul(ki, x, yi);
  }

  ImageParam a{BFloat(16), 2, "a"}, w{BFloat(16), 3, "w"}, table{Int(32), 1, "table"};
};

TEST_P(LoadedTiles, APagedCacheIsStagedAPageAtATime) {
  const std::vector<int> pages{4, INT_MAX, 0, -7, 2};
  const RDom r(0, table.width() * 64, "r");
  product(x, y) += cast<float>(a(r, y)) * cast<float>(w(x, r % 64, clamp(table(r / 64), 0, w.channels() - 1)));
  out(x, y) = product(x, y);
  out.tile(x, y, xi, yi, 64, 64).gpu_blocks(x, y);
  product.compute_at(out, x);
  multiply(r, 64);
  GetParam().apply(a.in(), product, ko);
  GetParam().apply(w.in(), product, ko);
  a.set(small_numbers({320, 70}, 1));
  w.set(small_numbers({64, 64, 6}, 2));
  table.set(table_of(pages));
  const Buffer<float> got = out.realize({64, 70}, GetParam().target());
  got.for_each_element([&](int i, int j) {
    int sum = 0;
    for (int k = 0; k < 320; k++) {
      sum += small_number(k, j, 1) * small_number(i, k % 64, std::clamp(pages[k / 64], 0, 5) + 2);
    }
    ASSERT_EQ(got(i, j), sum) << "at " << i << ", " << j;
  });
}

TEST_P(LoadedTiles, EachTileOfRowsHasItsExpert) {
  const std::vector<int> experts{2, INT_MIN, 77};
  const RDom k(0, a.width(), "k");
  product(x, y) += cast<float>(a(k, y)) * cast<float>(w(k, x, clamp(table(y / 128), 0, w.channels() - 1)));
  out(x, y) = product(x, y);
  out.output_buffer().dim(1).set_min(0);
  out.tile(x, y, xi, yi, 32, 128).gpu_blocks(x, y);
  product.compute_at(out, x);
  multiply(k, 32);
  GetParam().apply(a.in(), product, ko);
  GetParam().apply(w.in(), product, ko);
  a.set(small_numbers({72, 260}, 1));
  w.set(small_numbers({72, 24, 4}, 2));
  table.set(table_of(experts));
  const Buffer<float> got = out.realize({24, 260}, GetParam().target());
  got.for_each_element([&](int i, int j) {
    int sum = 0;
    for (int r = 0; r < 72; r++) {
      sum += small_number(r, j, 1) * small_number(r, i, std::clamp(experts[j / 128], 0, 3) + 2);
    }
    ASSERT_EQ(got(i, j), sum) << "at " << i << ", " << j;
  });
}

TEST_P(LoadedTiles, AGridOverExpertsTakesOnlyTheirRows) {
  const std::vector<int> starts{INT_MIN, 50, 50, 140, INT_MAX};
  const RDom k(0, a.width(), "k");
  RDom r(0, a.height(), 0, w.channels(), "r");
  r.where(table(r.y) <= r.x && r.x < table(r.y + 1));
  product(x, y, z) += cast<float>(a(k, y)) * cast<float>(w(k, x, z));
  out(x, y) = undef<float>();
  out(x, r.x) = product(x, r.x, r.y);
  const RVar ro("ro"), ri("ri");
  out.update().allow_race_conditions().split(x, x, xi, 32).split(r.x, ro, ri, 64).reorder(xi, ri, ro, x, r.y);
  out.update().gpu_blocks(x, r.y);
  product.compute_at(out, ro);
  multiply(k, 32);
  GetParam().apply(a.in(), product, ko);
  GetParam().apply(w.in(), product, ko);
  a.set(small_numbers({64, 200}, 1));
  w.set(small_numbers({64, 32, 4}, 2));
  table.set(table_of(starts));
  for (bool has_block_for_each_tile : {false, true}) {
    if (has_block_for_each_tile) {
      out.update().reorder(x, ro).gpu_blocks(ro);
      product.compute_at(out, x);
    }
    const test::SimulatorCounts counts;
    const Buffer<float> got = out.realize({32, 200}, GetParam().target());
    if (test::on_simulator()) {
      // The experts touch 1, 1, 3 and 2 of the 4 tiles. Each takes 4 warps through 4 depths of k.
      const int per_depth = GetParam().engine == CopyEngine::TMA ? 1 : 4;
      EXPECT_EQ(counts.of(SYLVITE_SIM_TENSOR_INSTRUCTIONS), 7 * 4 * 4 * per_depth);
    }
    got.for_each_element([&](int i, int j) {
      const int expert = static_cast<int>(std::ranges::upper_bound(starts, j) - starts.begin()) - 1;
      int sum = 0;
      for (int d = 0; d < 64; d++) {
        sum += small_number(d, j, 1) * small_number(d, i, expert + 2);
      }
      ASSERT_EQ(got(i, j), sum) << "at " << i << ", " << j;
    });
  }
}

TEST_P(LoadedTiles, AnExpertsTilesMayStartAtItsFirstRow) {
  const std::vector<int> starts{3, 70, INT_MAX};
  const RDom k(0, a.width(), "k");
  Func rows = BoundaryConditions::constant_exterior(a, cast(BFloat(16), 0), {{Expr(), Expr()}, {0, a.height()}});
  product(x, y, z) += cast<float>(rows(k, clamp(table(z), 0, a.height()) + y)) * cast<float>(w(k, x, z));
  out(x, y, z) = product(x, y, z);
  out.tile(x, y, xi, yi, 32, 64).gpu_blocks(x, y, z);
  product.compute_at(out, x);
  multiply(k, 32);
  GetParam().apply(rows, product, ko);
  GetParam().apply(w.in(), product, ko);
  a.set(small_numbers({64, 100}, 1));
  w.set(small_numbers({64, 32, 3}, 2));
  table.set(table_of(starts));
  const Buffer<float> got = out.realize({32, 64, 3}, GetParam().target());
  got.for_each_element([&](int i, int j, int e) {
    const int row = std::min(starts[e], 100) + j;
    int sum = 0;
    for (int d = 0; d < 64 && row < 100; d++) {
      sum += small_number(d, row, 1) * small_number(d, i, e + 2);
    }
    ASSERT_EQ(got(i, j, e), sum) << "at " << i << ", " << j << ", " << e;
  });
}

INSTANTIATE_TEST_SUITE_P(Stagings, LoadedTiles, testing::ValuesIn(test::stagings), testing::PrintToStringParamName());

} // namespace
} // namespace sylvite
