// Splits and their tails never change an answer.
#include <algorithm>

#include "support/pipelines.h"

namespace sylvite::test {
namespace {

constexpr TailStrategy every_tail[] = {TailStrategy::Auto,           TailStrategy::RoundUp,
                                       TailStrategy::GuardWithIf,    TailStrategy::Predicate,
                                       TailStrategy::PredicateLoads, TailStrategy::PredicateStores,
                                       TailStrategy::ShiftInwards,   TailStrategy::ShiftInwardsAndBlend,
                                       TailStrategy::RoundUpAndBlend};

class Tails : public DeviceTest {
protected:
  void split(Stage stage, const Expr &factor, TailStrategy tail = TailStrategy::Auto) {
    stage.split(x, x, xi, factor, tail);
    if (on_gpu) {
      stage.gpu_blocks(x).gpu_threads(xi);
    }
  }
};
SYLVITE_ON_BOTH_DEVICES(Tails);

TEST_P(Tails, EveryStrategyOfAPureStageAndOfAnUpdate) {
  Func last = lambda(x, x);
  for (TailStrategy tail : every_tail) {
    // The language refuses this one for blocks, as it does ShiftInwards for any update.
    tail = on_gpu && tail == TailStrategy::ShiftInwardsAndBlend ? TailStrategy::Auto : tail;
    Func next;
    next(x) = last(x) + 1;
    next(x) += last(x + 1) % 2;
    split(next.compute_root(), 8, tail);
    split(next.update(), 4, tail == TailStrategy::ShiftInwards ? TailStrategy::Auto : tail);
    last = next;
  }
  out(x) = last(x);
  std::vector<int> expected(40);
  std::ranges::generate(expected, [i = 0]() mutable { return i++; });
  for (size_t stage = 0; stage < std::size(every_tail); stage++) {
    for (size_t i = 0; i + 1 < expected.size(); i++) {
      expected[i] += 1 + expected[i + 1] % 2;
    }
  }
  for (const int width : {1, 8, 21}) {
    EXPECT_TRUE(holds(out.realize({width}, target), [&](int i, int) { return expected[i]; }));
  }
}

TEST_P(Tails, ThatLeaveTheOutputAreRefusedAtTheCall) {
  out(x) = x;
  split(out, 8, TailStrategy::RoundUp);
  EXPECT_THAT(message_of<RuntimeError>([&] { out.realize(Buffer<int>(13), target); }),
              AllOf(HasSubstr("out is accessed at 15"), HasSubstr("GuardWithIf")));
  f(x) = x;
  split(f, 8, TailStrategy::ShiftInwards);
  EXPECT_THAT(message_of<RuntimeError>([&] { f.realize(Buffer<int>(5), target); }), HasSubstr("f is accessed at -3"));
}

TEST_P(Tails, OfAnInnerLoopStayInTheirTile) {
  // Each of these would otherwise overwrite a neighbouring tile, from values that f has not computed.
  for (const auto &[tail, factor] : {std::pair{TailStrategy::Auto, 8}, {TailStrategy::RoundUp, 4}}) {
    Func producer("producer"), tiled("tiled"), result("result");
    producer(x) = x * 3 + 1;
    tiled(x) = producer(x);
    result(x) = tiled(x);
    tiled.compute_root().split(x, x, xi, 6).split(x, xo, x, 2).reorder(xo, x).split(xi, t, xi, factor, tail);
    producer.compute_at(tiled, xo);
    if (on_gpu) {
      tiled.gpu_blocks(xo).gpu_threads(xi);
    }
    EXPECT_TRUE(holds(result.realize({36}, target), [](int i, int) { return i * 3 + 1; }));
  }
}

TEST_P(Tails, OfFusedAndNestedSplitsOfAReduction) {
  const RDom r(1, 5, 2, 3);
  out(x) = 0;
  out(x) += in(r.x + x, r.y);
  const RVar inner("inner");
  out.update().fuse(r.x, r.y, ro).split(ro, ro, ri, 7).split(ri, ri, inner, 4).unroll(inner);
  split(out.update(), 4, TailStrategy::GuardWithIf);
  in.set(samples({16, 5}));
  EXPECT_TRUE(holds(out.realize({11}, target),
                    [](int i, int) { return sum_over(15, [&](int k) { return sample(k % 5 + 1 + i, k / 5 + 2); }); }));
}

TEST_P(Tails, ThatRepeatPointsCannotRunInPlace) {
  out(x, y) = in(x, y) + 1;
  split(out, 8, TailStrategy::ShiftInwards);
  const Buffer<int> both = samples({13, 1});
  in.set(both);
  EXPECT_THAT(message_of<RuntimeError>([&] { out.realize(both, target); }), HasSubstr("overlap"));
}

TEST_P(Tails, AFactorFromAParamMustBePositive) {
  Param<int> factor("factor", 3);
  out(x) = x;
  split(out, factor);
  EXPECT_TRUE(holds(out.realize({10}, target), [](int i, int) { return i; }));
  for (const int bad : {0, -2}) {
    factor.set(bad);
    EXPECT_THAT(call_error(out, {10}, target),
                HasSubstr("factor by which out splits x must be positive, but is " + std::to_string(bad)));
  }
}

using Factors = PipelineTest;

TEST_F(Factors, OfASpecializationThatIsNotTakenDoNotMatter) {
  const Param<int> factor("factor", 0);
  out(x) = x;
  out.specialize(factor > 0).split(x, xo, xi, factor);
  EXPECT_TRUE(holds(out.realize({10}, cpu), [](int i, int) { return i; }));
}

TEST_F(Factors, OfAlignmentsMustBePositiveToo) {
  Param<int> bounds("bounds", 0), storage("storage", 0);
  f(x) = x;
  out(x) = f(x);
  f.compute_root().align_bounds(x, bounds).align_storage(x, storage);
  EXPECT_THAT(call_error(out, {10}, cpu), HasSubstr("alignment of the bounds of f in x must be positive"));
  bounds.set(3);
  EXPECT_THAT(call_error(out, {10}, cpu), HasSubstr("storage alignment of f in x must be positive"));
  storage.set(5);
  EXPECT_TRUE(holds(out.realize({10}, cpu), [](int i, int) { return i; }));
}

TEST_F(Factors, PersistentBlocksTakeEveryTileOnce) {
  out(x) = 1;
  out(x) += x;
  out.update().split(x, x, xi, 8).split(x, t, xo, 3).reorder(xi, t, xo).gpu_blocks(xo).gpu_threads(xi);
  for (const int width : {5, 24, 83}) {
    EXPECT_TRUE(holds(out.realize({width}, gpu), [](int i, int) { return i + 1; }));
  }
}

} // namespace
} // namespace sylvite::test
