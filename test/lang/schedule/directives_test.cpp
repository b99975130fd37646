#include <algorithm>

#include "lang/lang_test.h"

namespace sylvite::test {
namespace {

class Directives : public LangTest {
protected:
  /// The order in which a Func made by `stamp` was computed.
  static Expr stamp() { return call_extern(Int(32), "next_stamp", {}); }

  static std::vector<int> stamps_of(const Func &func, const std::vector<int> &sizes) {
    static int count;
    count = 0;
    Pipeline pipeline(func);
    pipeline.set_jit_externs({{"next_stamp", +[] { return count++; }}});
    return elements<int>(pipeline.realize(sizes));
  }
};

TEST_F(Directives, LoopsRunInTheOrderThatTheScheduleGives) {
  f(x, y) = stamp();
  EXPECT_THAT(stamps_of(f, {4, 2}), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  f.tile(x, y, xi, yi, 2, 2);
  EXPECT_THAT(stamps_of(f, {4, 2}), ElementsAre(0, 1, 4, 5, 2, 3, 6, 7));
  f.reorder(yi, xi).fuse(x, y, u).rename(u, xo).unroll(xi).never_partition(xo, yi);
  EXPECT_THAT(stamps_of(f, {4, 2}), ElementsAre(0, 2, 4, 6, 1, 3, 5, 7));
  EXPECT_EQ(Stage(f).dump_argument_list(), "Vars: yi xi xo Var::outermost()");
}

TEST_F(Directives, DefaultTailsShiftRoundUpOrGuard) {
  f(x) = stamp();
  f.split(x, xo, xi, 4);
  EXPECT_THAT(stamps_of(f, {6}), ElementsAre(0, 1, 4, 5, 6, 7));

  const RDom r(0, 6);
  g(x) = 0;
  g(x) += r;
  g.update().split(r, ro, ri, 4).split(x, xo, xi, 4).split(xi, u, xi, 3);
  EXPECT_THAT(values_of(lambda(x, g.compute_root()(x)), {6}), ::testing::Each(15));
  EXPECT_FAILS(RuntimeError, g.realize(Buffer<int>(6)), "g");

  h(x) = x;
  h(x) += r;
  EXPECT_REFUSED(h.update().split(x, xo, xi, 4, TailStrategy::ShiftInwards),
                 "h.update(0).split: ShiftInwards would update some points of x twice");
  EXPECT_REFUSED(h.update().split(r, ro, ri, 4, TailStrategy::RoundUp), "RoundUp would change which points it covers");
  EXPECT_REFUSED(h.update().split(x, xo, xi, 4).vectorize(xi, 3, TailStrategy::RoundUp),
                 "xi comes from the inner loop of a split");
}

TEST_F(Directives, AFuncIsInlinedUntilItIsPlaced) {
  f(x) = stamp();
  f(x) += 100;
  g(x) = f(x / 2);
  EXPECT_THAT(stamps_of(g, {4}), ElementsAre(100, 101, 102, 103));
  LoopLevel level;
  f.compute_at(level);
  EXPECT_REFUSED(g.realize({4}), "f.compute_at was given a LoopLevel that has never been set");
  level.set(LoopLevel::root());
  EXPECT_THAT(stamps_of(g, {4}), ElementsAre(100, 100, 101, 101));
}

TEST_F(Directives, StorageDirectivesKeepTheValues) {
  f(x, y) = x + 100 * y;
  g(x, y) = f(x, y) + f(x + 1, y + 1);
  g.tile(x, y, xi, yi, 4, 2);
  f.compute_at(g, x)
      .hoist_storage(g, y)
      .store_in(MemoryType::Stack)
      .reorder_storage(y, x)
      .align_storage(y, 4)
      .pad_storage(y, 1);
  f.align_bounds(x, 2, 1).align_extent(y, 2).bound_storage(x, 16).set_estimate(x, 0, 9).add_trace_tag("f");
  g.bound(y, 0, 5).parallel(y);
  expect_image(g, 9, 5, [](int i, int j) { return 2 * i + 200 * j + 101; });
}

TEST_F(Directives, MistakesAreRefusedAndChangeNothing) {
  const RDom r(0, 8, "r");
  EXPECT_REFUSED(f.vectorize(x), "f must be defined before its loops are scheduled");
  f(x, y) = x;
  f(x, y) += r;
  EXPECT_REFUSED(f.unroll(u), "f.unroll: there is no loop u. The loops are: x, y, Var::outermost().");
  EXPECT_REFUSED(f.unroll(r), "try f.update()");
  EXPECT_REFUSED(f.tile(x, y, xi, xi, 2, 2), "the name xi is already taken");
  EXPECT_REFUSED(f.split(x, xi, xi, 2), "both called xi");
  EXPECT_REFUSED(f.split(x, xo, xi, 0), "must be positive");
  EXPECT_REFUSED(f.split(x, xo, xi, y), "depends on the variable y");
  EXPECT_REFUSED(f.reorder(x, y, x), "the loop x is named twice");
  EXPECT_REFUSED(f.update().split(r, xo, xi, 2), "r$x is an RVar, so xo must be one too");
  EXPECT_REFUSED(f.update(1), "f has 1 updates");
  EXPECT_REFUSED(f.bound(u, 0, 1), "f.bound names u, which is not one of its dimensions. Those are: x, y.");
  EXPECT_REFUSED(f.gpu_copy(12), "not 12");
  EXPECT_REFUSED(f.gpu_blocks_per_sm(0), "from 1 to 32 blocks");
  EXPECT_REFUSED(f.tile_matmul(r, x, y), "this is a pure definition");
  EXPECT_REFUSED(f.update().tile_matmul(x, r, y), "x is not an RVar");
  EXPECT_REFUSED(f.ring_buffer(hidden(2)), "must be a constant");
  EXPECT_REFUSED(f.hexagon(), "Hexagon is unsupported");
  EXPECT_REFUSED(f.gpu_tile(x, xi, 8, TailStrategy::Auto, DeviceAPI::Metal), "DeviceAPI::Metal is unsupported");
  EXPECT_REFUSED(f.store_in(MemoryType::VTCM), "VTCM is unsupported");
  EXPECT_EQ(Stage(f).dump_argument_list(), "Vars: x y Var::outermost()");
  f.update().unscheduled();
  f.update().tile_matmul(r, x, y);
  EXPECT_REFUSED(f.update().unscheduled(), "its loops have been scheduled");
  EXPECT_REFUSED(f.update().unroll(x, 2), "x has been handed to tile_matmul");
}

TEST_F(Directives, LevelsMustExistInThePipeline) {
  f(x) = x;
  g(x) = f(x);
  h(x) = f(x);
  f.compute_at(h, x);
  EXPECT_REFUSED(g.realize({1}), "f.compute_at(h, x) names h, which is not part of the pipeline that computes g");
  EXPECT_REFUSED(f.realize({1}), "f is an output, so it is computed and stored at root");
  f.compute_at(g, y);
  EXPECT_REFUSED(g.realize({1}), "names a loop that does not exist: g has x, Var::outermost()");
}

TEST_F(Directives, RVarsRunInParallelOnlyIfTheyCannotRace) {
  const RDom r(0, 4, 0, 4, "r");
  const auto updated = [&](const Expr &stored, const Expr &read) {
    Func func("func");
    func(x) = x;
    func(stored) = func(read) + 1;
    return func.update();
  };
  updated(r.x + 4 * r.y, r.x + 4 * r.y).parallel(r.x).parallel(r.y);
  updated(2 * r.x, 2 * r.y + 1).parallel(r.x);
  updated(r.x, r.y + 4).parallel(r.x);
  EXPECT_REFUSED(updated(r.x, r.x + r.y * 0).parallel(r.y), "the RVar r$y may race");
  EXPECT_REFUSED(updated(r.x + 3 * r.y, 99).vectorize(r.x), "the RVar r$x may race");
  EXPECT_REFUSED(updated(r.x, r.x - 1).gpu_threads(r.x), "the RVar r$x may race");
  EXPECT_REFUSED(updated(r.x, r.y + 3).parallel(r.x), "the RVar r$x may race");
  EXPECT_REFUSED(updated(r.x, r.x).parallel(r.x).fuse(r.x, r.y, ro), "the RVar ro may race");
  EXPECT_REFUSED(updated(r.x, r.x - 1).atomic().parallel(r.x), "cannot prove this update commutative");
  updated(r.x, r.x - 1).allow_race_conditions().parallel(r.x);

  const RDom many(0, 30000);
  g(many % 3) += 1;
  g.update().atomic().parallel(many, 100);
  EXPECT_THAT(values_of(g, {3}), ::testing::Each(10000));
}

TEST_F(Directives, OnlyCommutativeUpdatesMayReorderTheirRVars) {
  const RDom r(0, 3, 0, 3, "r");
  f() += r.x * r.y;
  f.update().reorder(r.y, r.x);
  EXPECT_THAT(values_of(f, {}), ElementsAre(9));
  g(x) = 0;
  g(x) = g(x) * 2 + r.x;
  EXPECT_REFUSED(g.update().reorder(r.y, r.x), "moving r$y inside r$x could change the result");
  EXPECT_REFUSED(g.update().fuse(r.y, r.x, ro), "could change the result");
  EXPECT_REFUSED(g.update().reorder(x, r.x, r.y).split(r.x, ro, ri, 2).reorder(ro, ri), "moving ro inside ri");
  h(r.x, 0) += r.y;
  h(r.x, 0) = h(r.x, 0) * 2 + r.y;
  h.update(1).reorder(r.y, r.x);
  EXPECT_THAT(values_of(h, {3, 1}), ::testing::Each(28));
}

TEST_F(Directives, WrappersServeTheirConsumers) {
  f(x) = stamp();
  f.compute_root();
  Func middle("middle");
  middle(x) = f(x);
  g(x) = middle(x);
  h(x) = f(x) * 10;
  const Func everyones = f.in();
  const Func clone = f.clone_in(g);
  Func later("later");
  later(x) = f(x) * 100;
  Func out("out");
  out(x) = g(x) + h(x) + later(x);
  EXPECT_TRUE(f.in().same_as(everyones));
  EXPECT_TRUE(f.clone_in(g).same_as(clone));
  EXPECT_THAT(stamps_of(out, {2}), ElementsAre(220, 331));

  // A wrapper that is bounded too tightly shows who reads it.
  f.in().in(later).compute_root().bound(x, 0, 1);
  EXPECT_THAT(stamps_of(h, {2}), ElementsAre(0, 10));
  EXPECT_FAILS(RuntimeError, stamps_of(later, {2}), "f_in_in_later");
  f.in().compute_root().bound(x, 0, 1);
  EXPECT_THAT(stamps_of(g, {2}), ElementsAre(0, 1));
  EXPECT_FAILS(RuntimeError, stamps_of(h, {2}), "f_in");

  EXPECT_REFUSED(f.in(g), "already reads f_clone_in_g");
  EXPECT_REFUSED(g.in(h), "h does not read g");
  g.in(out);
  EXPECT_REFUSED(out(x) += 1, "in() or clone_in() has already rewritten its reads");
}

TEST_F(Directives, AnImageHasWrappersToo) {
  ImageParam image(Int(32), 1, "image");
  image.set(buffer_of<int>({1, 2, 3, 4}));
  f(x) = image(x) + image(x + 1);
  image.in().compute_root().unroll(_0, 2);
  image.in().in(f).compute_at(f, x);
  EXPECT_THAT(values_of(f, {3}), ElementsAre(3, 5, 7));
}

TEST_F(Directives, TheFirstMatchingSpecializationRuns) {
  Param<int> mode("mode", 0);
  f(x, y) = stamp();
  f.split(x, xo, xi, 2);
  f.specialize(mode > 1);
  f.specialize(mode > 0).reorder(xo, xi);
  f.specialize(mode > 1).reorder(y, xi, xo);
  f.specialize(mode == 0);
  f.specialize_fail("no such mode");
  EXPECT_THAT(stamps_of(f, {4, 2}), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  mode.set(1);
  EXPECT_THAT(stamps_of(f, {4, 2}), ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  mode.set(2);
  EXPECT_THAT(stamps_of(f, {4, 2}), ElementsAre(0, 2, 4, 6, 1, 3, 5, 7));
  mode.set(-1);
  EXPECT_FAILS(RuntimeError, stamps_of(f, {4, 2}), "no such mode");
  EXPECT_REFUSED(f.specialize(x > 0), "depends on the variable x");
  EXPECT_REFUSED(f.specialize(mode < 0), "already ends in specialize_fail()");
}

} // namespace
} // namespace sylvite::test
