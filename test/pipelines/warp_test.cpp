// gpu_reduce and gpu_lanes: values that cross between the threads of a warp or a block.
#include <algorithm>

#include "lang/lang_test.h"

namespace sylvite::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class WarpTest : public LangTest {
protected:
  /// Few distinct values, so that there are many ties.
  static int sample(int i, int j) { return (i * i * 7 + i * 3 + j * 11) % 23 - 9; }

  static Buffer<int> samples(int width, int height) {
    Buffer<int> buffer(width, height);
    buffer.fill(sample);
    return buffer;
  }

  static int row_sum(int width, int j) {
    int total = 0;
    for (int i = 0; i < width; i++) {
      total += sample(i, j);
    }
    return total;
  }

  static int count(const std::string &text, const std::string &word) {
    int found = 0;
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
      found++;
    }
    return found;
  }

  const Target gpu = get_host_target().with_feature(Target::CUDA);
};

class TreeSizes : public WarpTest, public ::testing::WithParamInterface<int> {};

TEST_P(TreeSizes, SumsRowsOfAnyLength) {
  const Buffer<int> in = samples(300, 5);
  Param<int> width("width");
  const RDom r(0, width);
  f(y) = 100;
  f(y) += in(r, y);
  f.gpu_tile(y, yi, 32).update().gpu_reduce(r, GetParam()).gpu_tile(y, yi, 2);
  for (const int length : {0, 1, 33, 300}) {
    width.set(length);
    const std::vector<int> sums = values_of(f, {5}, gpu);
    for (int j = 0; j < 5; j++) {
      ASSERT_EQ(sums[j], 100 + row_sum(length, j)) << "row " << j << " of length " << length;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Threads, TreeSizes, ::testing::Values(1, 5, 16, 32, 70, 256));

TEST_F(WarpTest, AWarpNeedsNoSharedMemoryAndABlockOneBarrier) {
  auto ptx_for = [&](int threads) {
    const RDom r(0, 512);
    Func total("total");
    total(y) += samples(512, 1)(r, y);
    total.update().gpu_reduce(r, threads).gpu_blocks(y);
    return total.compile_to_ptx(gpu);
  };
  const std::string warp = ptx_for(32);
  EXPECT_EQ(count(warp, "shfl.sync"), 5);
  EXPECT_THAT(warp, Not(HasSubstr(".shared")));
  EXPECT_EQ(count(warp, "bar.sync") + count(warp, "barrier.sync"), 0);
  const std::string block = ptx_for(256);
  EXPECT_EQ(count(block, "shfl.sync"), 5);
  EXPECT_EQ(count(block, "bar.sync") + count(block, "barrier.sync"), 1);
}

TEST_F(WarpTest, ArgminKeepsTheFirstOfEqualValues) {
  const Buffer<int> in = samples(211, 6);
  const RDom r(0, 211);
  g(y) = argmin(r, cast<float>(in(r, y)), f)[0];
  g.gpu_blocks(y);
  f.compute_at(g, y).update().gpu_reduce(r, 96);
  const std::vector<int> found = values_of(g, {6}, gpu);
  for (int j = 0; j < 6; j++) {
    EXPECT_EQ(found[j], std::min_element(&in(0, j), &in(0, j) + 211) - &in(0, j));
  }
}

TEST_F(WarpTest, AContestCanKeepTheLastOfEqualValues) {
  const Buffer<int> in = samples(20, 4);
  const RDom r(0, 20);
  f(y) = Tuple(-1, -100);
  f(y) = Tuple(select(in(r, y) >= f(y)[1], r, f(y)[0]), max(f(y)[1], in(r, y)));
  g(y) = f(y)[0];
  g.gpu_blocks(y);
  f.compute_at(g, y).update().gpu_reduce(r, 8);
  const std::vector<int> found = values_of(g, {4}, gpu);
  for (int j = 0; j < 4; j++) {
    int last = 0;
    for (int i = 0; i < 20; i++) {
      last = in(i, j) >= in(last, j) ? i : last;
    }
    EXPECT_EQ(found[j], last);
  }
}

TEST_F(WarpTest, ShufflesCarryEveryWidth) {
  const Buffer<int> in = samples(40, 1);
  const RDom r(0, 40);
  const Expr v = in(r, 0);
  f() = Tuple(cast<int64_t>(0), cast<double>(0), cast<int8_t>(0), cast<bool>(0), cast<float16_t>(0));
  f() = Tuple(f()[0] + (cast<int64_t>(v) << 30), f()[1] + cast<double>(v) / 4, min(f()[2], cast<int8_t>(v)),
              f()[3] || r == 37, max(f()[4], cast<float16_t>(v)));
  f.update().gpu_reduce(r).gpu_blocks(Var::outermost());
  const Realization result = f.realize({}, gpu);
  const auto [least, greatest] = std::minmax_element(&in(0, 0), &in(0, 0) + 40);
  EXPECT_EQ(Buffer<int64_t>(result[0])(), int64_t{row_sum(40, 0)} * (1 << 30));
  EXPECT_EQ(Buffer<double>(result[1])(), row_sum(40, 0) / 4.0);
  EXPECT_EQ(Buffer<int8_t>(result[2])(), *least);
  EXPECT_TRUE(Buffer<bool>(result[3])());
  EXPECT_EQ(static_cast<float>(Buffer<float16_t>(result[4])()), static_cast<float>(*greatest));
}

TEST_F(WarpTest, EveryThreadCanKeepTheResultInARegister) {
  for (const int threads : {32, 64}) {
    const Buffer<int> in = samples(128, 5);
    const RDom r(0, 128);
    Func total("total"), centred("centred");
    total(y) += in(r, y);
    centred(x, y) = in(x, y) * 128 - total(y);
    centred.split(x, xo, xi, threads).split(y, yo, yi, 2).reorder(xo, xi, yi, yo).gpu_blocks(yo).gpu_threads(xi, yi);
    total.compute_at(centred, yi).store_in(MemoryType::Register).update().gpu_reduce(r, threads);
    expect_image(centred, 128, 5, [&](int i, int j) { return sample(i, j) * 128 - row_sum(128, j); }, gpu);
  }
}

TEST_F(WarpTest, RfactorAndTwoTreesReduceAWholeImage) {
  RDom r(0, 50, 0, 40);
  r.where(r.x != 3);
  f() = 0;
  f() += samples(50, 40)(r.x, r.y);
  f.update().rfactor(r.y, u).compute_root().gpu_blocks(u).update().gpu_reduce(r.x, 32).gpu_blocks(u);
  f.update().gpu_reduce(r.y).gpu_blocks(Var::outermost());
  int expected = 0;
  for (int j = 0; j < 40; j++) {
    expected += row_sum(50, j) - sample(3, j);
  }
  EXPECT_EQ(Buffer<int>(f.realize({}, gpu))(), expected);
}

TEST_F(WarpTest, RefusesWhatIsNoTree) {
  const RDom r(0, hidden(100));
  f(x) = 0;
  f(x) = f(x) * 2 + r;
  f(r) += 1;
  f(x) += r;
  const std::string loops = f.update(0).dump_argument_list();
  EXPECT_REFUSED(f.update(0).gpu_reduce(r, 32), "f.update(0).gpu_reduce: this update is not known to be associative");
  EXPECT_EQ(f.update(0).dump_argument_list(), loops);
  EXPECT_REFUSED(f.update(1).gpu_reduce(r, 32), "does not store at the pure Vars of f");
  EXPECT_REFUSED(f.update(2).gpu_reduce(r), "needs a constant extent from 1 to 1024");
  EXPECT_REFUSED(f.update(2).gpu_reduce(r, 2048), "at most 1024 threads, not 2048");
  f.update(2).gpu_reduce(r, 32);
  EXPECT_REFUSED(f.compile_to_ptx(gpu), "outside any gpu_block loop");
}

TEST_F(WarpTest, LanesReadTheirNeighboursRegisters) {
  const Buffer<int> in = samples(80, 5);
  f(x, y) = in(x, y) * 3;
  g(x, y) = f(x, y) + f(x + 1, y) * 5 + f(x + 9, y) * 7;
  g.tile(x, y, xi, yi, 24, 2).gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi);
  f.compute_at(g, yi).store_in(MemoryType::Register).split(x, xo, xi, 24).gpu_lanes(xi).unroll(xo);
  expect_image(
      g, 61, 5, [](int i, int j) { return 3 * (sample(i, j) + sample(i + 1, j) * 5 + sample(i + 9, j) * 7); }, gpu);
  const std::string ptx = g.compile_to_ptx(gpu);
  EXPECT_THAT(ptx, HasSubstr("shfl.sync"));
  EXPECT_THAT(ptx, Not(HasSubstr(".shared")));
}

TEST_F(WarpTest, LanesTransposeATile) {
  f(x, y) = samples(8, 8)(x, y);
  g(x, y) = f(y, x);
  g.bound(x, 0, 8).bound(y, 0, 8).gpu_blocks(Var::outermost()).gpu_lanes(x).unroll(y);
  f.compute_at(g, Var::outermost()).store_in(MemoryType::Register).gpu_lanes(x).unroll(y);
  expect_image(g, 8, 8, [](int i, int j) { return sample(j, i); }, gpu);
}

TEST_F(WarpTest, ASerialLoopPicksTheLane) {
  for (const int lanes : {32, 12}) {
    Func column("column"), outer("outer");
    column(y) = samples(1, 50)(0, y);
    outer(x, y) = (x + 1) * column(y);
    outer.tile(x, y, xi, yi, lanes, 2 * lanes).gpu_blocks(x, y).gpu_lanes(xi).reorder(yi, xi);
    column.compute_at(outer, x).store_in(MemoryType::Register).split(y, yo, yi, lanes).gpu_lanes(yi).unroll(yo);
    expect_image(outer, 45, 50, [](int i, int j) { return (i + 1) * sample(0, j); }, gpu);
  }
}

TEST_F(WarpTest, AMatmulBroadcastsAlongItsReduction) {
  const Buffer<int> in = samples(64, 64);
  const RDom k(0, 40);
  h(x, y) = in(x, y);
  f(x, y) += h(k, y) * in(x, k);
  g(x, y) = f(x, y);
  g.tile(x, y, xi, yi, 16, 4).gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi);
  f.compute_at(g, yi).store_in(MemoryType::Register).gpu_lanes(x);
  f.update().split(k, ro, ri, 16).reorder(ri, x, ro).gpu_lanes(x);
  h.compute_at(f, ro).store_in(MemoryType::Register).gpu_lanes(x);
  const auto expected = [](int i, int j) {
    int total = 0;
    for (int n = 0; n < 40; n++) {
      total += sample(n, j) * sample(i, n);
    }
    return total;
  };
  expect_image(g, 21, 6, expected, gpu);
}

TEST_F(WarpTest, LanesFoldInPlace) {
  f(x, y) = samples(32, 3)(x, y);
  for (int half = 16; half > 0; half /= 2) {
    const RDom r(0, half);
    f(r, y) += f(r + half, y);
    f.update(f.num_update_definitions() - 1).gpu_lanes(r);
  }
  g(y) = f(0, y);
  g.gpu_blocks(y);
  f.compute_at(g, y).store_in(MemoryType::Register).gpu_lanes(x);
  EXPECT_THAT(values_of(g, {3}, gpu), ElementsAre(row_sum(32, 0), row_sum(32, 1), row_sum(32, 2)));
}

TEST_F(WarpTest, LanesStayInTheirWarp) {
  f(x, y) = x + y;
  g(x, y) = f(x, y) + f(x, y + 1);
  g.tile(x, y, xi, yi, 32, 2).gpu_blocks(x, y).gpu_threads(yi).gpu_lanes(xi);
  f.compute_at(g, x).store_in(MemoryType::Register).gpu_threads(y).gpu_lanes(x);
  EXPECT_REFUSED(g.compile_to_ptx(gpu), "reads an element that none of the reader's own lanes computed");

  h(x) = x;
  h.split(x, xo, xi, 64).gpu_blocks(xo).gpu_lanes(xi);
  EXPECT_REFUSED(h.compile_to_ptx(gpu), "has the extent 64, but a warp has 32 lanes");
}

TEST_F(WarpTest, LanesAreTheInnermostThreadsAndOfAKnownNumber) {
  f(x, y) = x + y;
  f.tile(x, y, xi, yi, 4, 8).gpu_blocks(x, y).gpu_lanes(yi).gpu_threads(xi);
  EXPECT_REFUSED(f.compile_to_ptx(gpu), "has another thread loop inside it");

  g(x, y) = x + y;
  g.gpu_blocks(y).gpu_lanes(x);
  EXPECT_REFUSED(g.compile_to_ptx(gpu), "but a warp has 32 lanes");
}

TEST_F(WarpTest, EachWarpgroupReducesByItself) {
  const RDom r(0, 200);
  const Buffer<int> in = samples(200, 5);
  f(y) += in(r, y);
  g(y) = f(y);
  g.split(y, y, yi, 2).gpu_blocks(y).gpu_warpgroups(yi);
  f.compute_at(g, yi).update().gpu_reduce(r, 128);
  const Buffer<int> got = g.realize({5}, gpu);
  got.for_each_element([&](int j) { EXPECT_EQ(got(j), row_sum(200, j)); });
}

TEST_F(WarpTest, LanesShuffleInsideWarpgroups) {
  f(x, y) = x * x + y;
  g(x, y) = f(x + 1, y) - 2 * f(x, y);
  g.tile(x, y, xi, yi, 20, 2).gpu_blocks(x, y).gpu_warpgroups(yi).gpu_lanes(xi);
  f.compute_at(g, yi).store_in(MemoryType::Register).gpu_lanes(x);
  const Buffer<int> got = g.realize({45, 3}, gpu);
  got.for_each_element([&](int i, int j) { EXPECT_EQ(got(i, j), 2 * i + 1 - i * i - j); });
}

} // namespace
} // namespace sylvite::test
