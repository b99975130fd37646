#include <set>

#include "lang/lang_test.h"

namespace sylvite::test {
namespace {

using Definitions = LangTest;

TEST_F(Definitions, AccumulatingStartsFromTheIdentity) {
  const RDom r(1, 4);
  f(x) += x * r;
  g(x) *= cast<float>(r);
  h(x) -= cast<uint8_t>(r);
  h(x) += 1;
  EXPECT_THAT(values_of(f, {3}), ElementsAre(0, 10, 20));
  EXPECT_THAT(values_of<float>(g, {1}), ElementsAre(24.f));
  EXPECT_THAT(values_of<uint8_t>(h, {1}), ElementsAre(247));
  Func quotient;
  quotient() /= 4.f;
  EXPECT_THAT(values_of<float>(quotient, {}), ElementsAre(0.25f));
  EXPECT_REFUSED(f(x) += 0.5f, "f.update(1) has the type (float32), but f was first defined as (int32)");
}

TEST_F(Definitions, ThePlaceholderStandsForTheMissingDimensions) {
  f(x, y) = x + 10 * y;
  g(u, _) = f(_) + f(u, _) * 100;
  EXPECT_EQ(g.dimensions(), 3);
  h(_) = g(1, _);
  h(_) += f(_, 0);
  expect_image(h, 3, 2, [](int i, int j) { return i + 10 * j + (1 + 10 * i) * 100 + i; });
  EXPECT_THAT(values_of(lambda(x, f(x, _)), {2, 2}), ElementsAre(0, 1, 10, 11));
  EXPECT_THAT(values_of(Func(f(_1, _0)), {2, 2}), ElementsAre(0, 10, 1, 11));
  EXPECT_REFUSED(Func()(x) = f(x, _), "Put the placeholder _ on the left too");
}

TEST_F(Definitions, InlineReductionsKeepTheirTypeAndFreeVariables) {
  const Buffer<uint8_t> bytes = buffer_of<uint8_t>({200, 7, 200, 7, 100});
  const RDom r(bytes);
  const RDom s(0, 2);
  EXPECT_THAT(values_of<uint8_t>({sum(bytes(r)), saturating_sum(bytes(r)), product(bytes(2 * s + 1)), minimum(bytes(r)),
                                  maximum(bytes(r)), sum(r, cast<uint8_t>(3))}),
              ElementsAre(2, 255, 49, 7, 200, 15));
  EXPECT_THAT(
      values_of({maximum(-5 - r), argmax(bytes(r))[0], argmin(bytes(r))[0], argmin(RDom(4, 3), Int(32).max())[0]}),
      ElementsAre(-5, 0, 1, 4));
  f(x) = 0;
  f(x) += sum(r, r * s + x) * (s + 1);
  EXPECT_THAT(values_of(f, {2}), ElementsAre(20, 35));

  const RDom box(0, 3, 0, 3);
  g(x) = argmax(select(box.y == 2 && box.x >= x, 9, 0));
  const Realization best = g.realize({2});
  EXPECT_THAT(elements<int>(best[0]), ElementsAre(0, 1));
  EXPECT_THAT(elements<int>(best[1]), ElementsAre(2, 2));
  EXPECT_THAT(elements<int>(best[2]), ElementsAre(9, 9));
  EXPECT_REFUSED(sum(x), "sum has nothing to reduce over");
  EXPECT_REFUSED(sum(r + s), "sum is given two RDoms");
}

TEST_F(Definitions, AnInlineReductionCanBeScheduled) {
  const RDom r(0, 4);
  f(x) = sum(r * x, g);
  g.compute_root().update().unroll(r).vectorize(x, 4);
  EXPECT_THAT(values_of(f, {5}), ElementsAre(0, 6, 12, 18, 24));
}

TEST_F(Definitions, AnRDomRunsXInnermostWhereAllItsPredicatesHold) {
  RDom r(1, 3, 4, 2);
  r.where(r.x != 2);
  r.where(r.x + r.y < 8);
  f() = 0;
  f() = f() * 100 + r.y * 10 + r.x;
  EXPECT_THAT(values_of(f, {}), ElementsAre(414351));
  EXPECT_REFUSED(r.where(r.x > 0), "already used in a definition");

  g(x) = x;
  RDom s(1, 5);
  s.where(g(s - 1) < 6);
  g(s) += g(s - 1);
  EXPECT_THAT(values_of(g, {6}), ElementsAre(0, 1, 3, 6, 4, 9));
}

TEST_F(Definitions, AHistogramScatters) {
  const Buffer<uint8_t> samples = buffer_of<uint8_t>({1, 3, 1, 255, 1});
  const RDom r(samples);
  f(samples(r)) += 1;
  g(x) = f(x);
  EXPECT_THAT(values_of(g, {4}), ElementsAre(0, 3, 0, 1));
}

TEST_F(Definitions, TupleElementsUpdateTogether) {
  f(x) = {x, 1.f};
  f(x) = {cast<int>(f(x)[1]), cast<float>(f(x)[0])};
  f(x)[0] += 10;
  f(x) *= Tuple(2, 3.f);
  f(x) = select(x == 1, Tuple(0, 0.f), Tuple(f(x)));
  const Realization result = f.realize({3});
  EXPECT_THAT(elements<int>(result[0]), ElementsAre(22, 0, 22));
  EXPECT_THAT(elements<float>(result[1]), ElementsAre(0.f, 0.f, 6.f));
  EXPECT_REFUSED(f(x) + 1, "Choose an element with [i]");
  EXPECT_REFUSED(f(x)[2], "has no element 2");
}

TEST_F(Definitions, UndefLeavesAPointAsItIs) {
  const Buffer<int> data = buffer_of<int>({5, 6, 7, 8});
  f(x) = undef<int>();
  f(x) = select(x % 2 == 0, f(x) * 10, undef<int>());
  f.realize(data);
  EXPECT_THAT(elements(data), ElementsAre(50, 6, 70, 8));
}

TEST_F(Definitions, AScatterComputesAllItsValuesFirst) {
  const Buffer<int> data = buffer_of<int>({5, 3, 4, 1, 2});
  const RDom r(0, 4, 0, 4);
  f(x, y) = data(x) * (y + 1);
  f(scatter(r.x, r.x + 1), y) = gather(min(f(r.x, y), f(r.x + 1, y)), max(f(r.x, y), f(r.x + 1, y)));
  f(scatter(0, 4, 4), y) = f(gather(4, 1, 0), y);
  f.update(0).vectorize(y, 2);
  EXPECT_THAT(values_of(f, {5, 2}), ElementsAre(5, 2, 3, 4, 1, 10, 4, 6, 8, 2));
  EXPECT_REFUSED(f.update(0).parallel(r.x), "may race");
  EXPECT_REFUSED(f.update(1).gpu_blocks(y).atomic(), "cannot be one atomic step on a GPU");
  EXPECT_REFUSED(f(scatter(0, 1), 0) = gather(1, 2, 3), "lists of 2 and of 3");
  EXPECT_REFUSED(g(x) = gather(1, 2), "only an update can");

  const RDom pairs(0, 2);
  g(x) = {x, 0};
  g(scatter(2 * pairs, 2 * pairs + 1)) = {g(2 * pairs + gather(1, 0))[0], gather(2, 4)};
  g.update().parallel(pairs);
  h(x) = data(g(x)[1]) * 10 + g(x)[0];
  g.compute_root();
  EXPECT_THAT(values_of(h, {4}), ElementsAre(41, 20, 43, 22));
  g.update().gpu_single_thread().serial(pairs);
  EXPECT_THAT(values_of(h, {4}, Target("host-cuda")), ElementsAre(41, 20, 43, 22));
}

TEST_F(Definitions, ThePartsOfAnUpdateCanBeReused) {
  f(x) = x;
  {
    RDom r(0, 4, "r");
    r.where(r != 2);
    f(r) += r * 10;
  }
  g(x) = f.value();
  g(f.update_args()) = f.update_value() + f.rvars()[0];
  EXPECT_THAT(values_of(g, {4}), ElementsAre(0, 22, 2, 66));
}

TEST_F(Definitions, MistakesAreRefusedAtOnce) {
  const RDom r(0, 4, "r");
  const RDom s(0, 4, "s");
  EXPECT_REFUSED(g(x) = f(x), "f must be defined before it is read");
  EXPECT_REFUSED(f(x, x) = 0, "has the Var x twice");
  EXPECT_REFUSED(f(x + 1) = 0, "Coordinate 0 in the first definition of f is not a Var");
  EXPECT_REFUSED(f(x) = y, "uses the Var y, which is not one of the dimensions of f (x)");
  EXPECT_REFUSED(f(x) = r, "The first definition of f uses the RDom r");
  f(x, y) = 0;
  EXPECT_REFUSED(f(y, x) = 1, "its coordinate 1 on the left must be y alone");
  EXPECT_REFUSED(f(x, 0) = f(x - 1, 0), "each read of f in it must have x alone as coordinate 0");
  EXPECT_REFUSED(f(r, s) = 1, "uses two RDoms, r and s");
  EXPECT_REFUSED(f(x) = 1, "f has 2 dimensions, but was given 1 coordinates");
  EXPECT_REFUSED(f(0.5f, 0) = 1, "Coordinate 0 of f is a float32");
  EXPECT_REFUSED(RDom(0, x), "depends on the variable x");
  EXPECT_REFUSED(RDom(0, f(0, 0)), "reads f");
  EXPECT_REFUSED(Func(Float(32), 1, "typed")(x) = 1, "typed was declared as (float32)");
  EXPECT_EQ(f.num_update_definitions(), 0);
  g(x) = f(x, x);
  EXPECT_REFUSED(f(0, 0) = 1, "f cannot be updated, because the definition of another Func already uses it");
}

TEST_F(Definitions, BoundaryConditionsExtendAnImage) {
  using namespace BoundaryConditions;
  Buffer<int> row = buffer_of<int>({1, 2, 3});
  row.set_min(5);
  ImageParam image(Int(32), 1);
  image.set(row);
  const auto extended = [&](const Func &func) { return values_of(lambda(x, func(x)).vectorize(x, 4), {13}); };
  EXPECT_THAT(extended(repeat_edge(image)), ElementsAre(1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3, 3));
  EXPECT_THAT(extended(constant_exterior(row, 9)), ElementsAre(9, 9, 9, 9, 9, 1, 2, 3, 9, 9, 9, 9, 9));
  EXPECT_THAT(extended(repeat_image(image)), ElementsAre(2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2));
  EXPECT_THAT(extended(mirror_image(image)), ElementsAre(2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1, 2));
  EXPECT_THAT(extended(mirror_interior(image)), ElementsAre(2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3, 2));
  EXPECT_THAT(extended(mirror_interior(image, {{6, 1}})), ::testing::Each(2));

  f(x, y) = x + 10 * y;
  EXPECT_THAT(values_of(repeat_edge(f, {{Expr(), Expr()}, {1, 1}}), {2, 2}), ElementsAre(10, 11, 10, 11));
  EXPECT_REFUSED(repeat_edge(f, {{0, Expr()}}), "Give both a min and an extent");
}

TEST_F(Definitions, APromiseNarrowsWhatAnInputMustCover) {
  const Buffer<int> table = buffer_of<int>({10, 20, 30});
  const Buffer<int> indices = buffer_of<int>({2, 0});
  f(x) = table(unsafe_promise_clamped(indices(x), 0, 2));
  EXPECT_THAT(values_of(f, {2}), ElementsAre(30, 10));
}

TEST_F(Definitions, RandomNumbersAreUniformAndIgnoreTheSchedule) {
  constexpr int size = 100;
  Param<int> seed("seed", 1);
  const Expr draw = random_float(seed);
  f(x, y) = {draw, draw, random_float(seed), random_int()};
  const Realization first = f.realize({size, size});
  const std::vector<float> values = elements<float>(first[0]);
  const std::vector<float> others = elements<float>(first[2]);
  double mean = 0;
  double across_streams = 0;
  double across_points = 0;
  for (size_t i = 0; i < values.size(); i++) {
    ASSERT_TRUE(values[i] >= 0 && values[i] < 1);
    mean += values[i] / static_cast<double>(values.size());
    across_streams += values[i] * others[i] / static_cast<double>(values.size());
    across_points += values[i] * values[(i + 1) % values.size()] / static_cast<double>(values.size());
  }
  EXPECT_NEAR(mean, 0.5, 0.02);
  EXPECT_NEAR(across_streams, 0.25, 0.02);
  EXPECT_NEAR(across_points, 0.25, 0.02);
  EXPECT_EQ(elements<float>(first[1]), values);
  const std::vector<int> integers = elements<int>(first[3]);
  const std::set<int> distinct(integers.begin(), integers.end());
  EXPECT_LT(*distinct.begin(), -2000000000);
  EXPECT_GT(*distinct.rbegin(), 2000000000);
  EXPECT_GT(distinct.size(), integers.size() - 5);

  f.vectorize(x, 8).parallel(y);
  EXPECT_EQ(elements<float>(f.realize({size, size})[0]), values);
  f.serial(y).gpu_blocks(y).gpu_threads(x);
  const Target gpu("host-cuda");
  EXPECT_EQ(elements<float>(f.realize({size, size}, gpu)[0]), values);
  seed.set(2);
  EXPECT_NE(elements<float>(f.realize({size, size}, gpu)[0]), values);
}

struct Transcript : JITUserContext {
  Transcript() {
    handlers.custom_print = [](JITUserContext *context, const char *line) {
      static_cast<Transcript *>(context)->text += line;
    };
  }
  std::string text;
};

TEST_F(Definitions, PrintingPassesItsFirstValueOn) {
  f(x) = print(x * 2, "at", x) + print_when(x == 1, 100, "only once");
  Transcript transcript;
  EXPECT_THAT(elements<int>(f.realize(&transcript, {2})), ElementsAre(100, 102));
  EXPECT_EQ(transcript.text, "0 at 0\n2 at 1\n100 only once\n");
}

TEST_F(Definitions, RequirementsFailTheCall) {
  Param<int> limit("limit", 3);
  f(x) = require(x < limit, x + 1, "too far:", x);
  EXPECT_THAT(values_of(f, {3}), ElementsAre(1, 2, 3));
  EXPECT_FAILS(RuntimeError, f.realize({4}), "too far: 3");
  Pipeline pipeline(f);
  pipeline.add_requirement(limit % 2 == 0, "odd:", limit);
  EXPECT_FAILS(RuntimeError, pipeline.realize({1}), "odd: 3");
}

int calls = 0;
float scale_by(float value, int factor) {
  calls++;
  return value * static_cast<float>(factor);
}
SYLVITE_EXTERN(float, scale_by, float, int)

TEST_F(Definitions, ExternFunctionsAreCalled) {
  const Expr once = scale_by(1.5f, x);
  f(x) = once + once + scale_by(1.5f, x) + call_extern(Float(32), "cbrtf", {cast<float>(x * x * x)}, Purity::Pure);
  Pipeline pipeline(f);
  pipeline.set_jit_externs({{"scale_by", static_cast<float (*)(float, int)>(scale_by)}});
  calls = 0;
  EXPECT_THAT(elements<float>(pipeline.realize({3})), ElementsAre(0.f, 5.5f, 11.f));
  EXPECT_EQ(calls, 6);
  EXPECT_REFUSED(scale_by(x, x), "Argument 0 of scale_by must be a float32");
}

} // namespace
} // namespace sylvite::test
