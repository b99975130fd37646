#include <gmock/gmock.h>

#include <cmath>

#include "sylvite/sylvite.h"

namespace sylvite {
namespace {

using testing::HasSubstr;

int pattern(int x) {
  return (x * 37 + 1000) % 101;
}

Buffer<int> numbers(int size) {
  Buffer<int> buffer(size);
  for (int x = 0; x < size; x++) {
    buffer(x) = pattern(x);
  }
  return buffer;
}

class VectorTails : public testing::TestWithParam<TailStrategy> {};

TEST_P(VectorTails, AProducerIsRightAtEveryWidth) {
  Buffer<int> in = numbers(64);
  Var x("x");
  Func f("f"), out("out");
  f(x) = BoundaryConditions::repeat_edge(in)(x) * 3 + x;
  out(x) = f(x) + f(x + 1);
  f.compute_root().vectorize(x, 8, GetParam());
  for (int width : {1, 7, 15, 16, 37}) {
    Buffer<int> result = out.realize({width});
    for (int i = 0; i < width; i++) {
      ASSERT_EQ(result(i), (pattern(i) + pattern(i + 1)) * 3 + 2 * i + 1) << i << " of " << width;
    }
  }
  EXPECT_THAT(out.lowered_stmt(get_host_target()), HasSubstr("f[ramp("));
}

INSTANTIATE_TEST_SUITE_P(Each, VectorTails,
                         testing::Values(TailStrategy::Auto, TailStrategy::RoundUp, TailStrategy::GuardWithIf,
                                         TailStrategy::Predicate, TailStrategy::PredicateLoads,
                                         TailStrategy::PredicateStores, TailStrategy::ShiftInwards,
                                         TailStrategy::ShiftInwardsAndBlend, TailStrategy::RoundUpAndBlend),
                         testing::PrintToStringParamName());

TEST(Vectorization, AGuardedUpdateTouchesNothingPastTheEnd) {
  for (TailStrategy tail : {TailStrategy::GuardWithIf, TailStrategy::Predicate}) {
    Buffer<int> in = numbers(21);
    Var x("x");
    Func out("out");
    out(x) = x;
    out(x) += in(x);
    out.vectorize(x, 8, tail).update().vectorize(x, 8, tail);
    Buffer<int> whole(32);
    whole.fill(-1);
    out.realize(whole.cropped(0, 0, 21));
    for (int i = 0; i < 32; i++) {
      ASSERT_EQ(whole(i), i < 21 ? i + pattern(i) : -1) << i;
    }
  }
}

TEST(Vectorization, AnInlineSumRunsInEveryLane) {
  Buffer<int> in = numbers(40);
  Var x("x");
  RDom r(0, 5);
  Func weighted("weighted"), out("out");
  weighted(x) += in(x + r) * r;
  out(x) = weighted(x);
  out.vectorize(x, 8, TailStrategy::GuardWithIf);
  Buffer<int> result = out.realize({35});
  for (int i = 0; i < 35; i++) {
    ASSERT_EQ(result(i), pattern(i + 1) + 2 * pattern(i + 2) + 3 * pattern(i + 3) + 4 * pattern(i + 4)) << i;
  }
}

TEST(Vectorization, LookupsStridesAndNestedVectors) {
  Buffer<int> in = numbers(101);
  Var x("x"), y("y");
  Func out("out");
  out(x, y) = in(clamp(in(x), 0, 100)) + in(2 * x + y) - in(x / 2) + in(50 - x);
  Var xi("xi"), yi("yi");
  out.tile(x, y, xi, yi, 4, 2).vectorize(xi).vectorize(yi);
  Buffer<int> result = out.realize({19, 5});
  result.for_each_element([&](int i, int j) {
    ASSERT_EQ(result(i, j), pattern(pattern(i)) + pattern(2 * i + j) - pattern(i / 2) + pattern(50 - i));
  });
}

TEST(Vectorization, ARegisterBlockedProductWithEitherIndexType) {
  Buffer<float> a(11, 7), b(21, 11);
  a.for_each_element([&](int k, int j) { a(k, j) = static_cast<float>(pattern(k + 11 * j)); });
  b.for_each_element([&](int i, int k) { b(i, k) = static_cast<float>(pattern(3 * i + k)); });
  Var x("x"), y("y"), xi("xi"), yi("yi");
  RDom r(0, 11);
  Func product("product"), out("out");
  product(x, y) += a(r, y) * b(x, r);
  out(x, y) = product(x, y);
  out.tile(x, y, xi, yi, 16, 4, TailStrategy::GuardWithIf).vectorize(xi, 8).unroll(yi);
  product.compute_at(out, x).store_in(MemoryType::Register).vectorize(x, 8, TailStrategy::GuardWithIf).unroll(x);
  product.unroll(y).update().reorder(x, y, r).vectorize(x, 8, TailStrategy::GuardWithIf).unroll(x).unroll(y);
  for (const Target &target : {get_host_target(), get_host_target().with_feature(Target::LargeBuffers)}) {
    Buffer<float> result = out.realize({21, 7}, target);
    result.for_each_element([&](int i, int j) {
      float expected = 0;
      for (int k = 0; k < 11; k++) {
        expected += a(k, j) * b(i, k);
      }
      ASSERT_EQ(result(i, j), expected) << i << ", " << j;
    });
  }
}

TEST(Vectorization, ATupleOfNarrowTypesUnderAPredicate) {
  Buffer<int> in = numbers(30);
  Var x("x");
  RDom r(0, 3);
  r.where(in(x + r) % 2 == 0);
  Func evens("evens");
  evens(x) = {cast<uint8_t>(250), cast<bool>(false)};
  evens(x) = {evens(x)[0] + cast<uint8_t>(in(x + r)), !evens(x)[1]};
  evens.update().vectorize(x, 16, TailStrategy::GuardWithIf);
  Realization results = evens.realize({27});
  Buffer<uint8_t> sums = results[0];
  Buffer<bool> is_odd_count = results[1];
  for (int i = 0; i < 27; i++) {
    int total = 250, count = 0;
    for (int value : {pattern(i), pattern(i + 1), pattern(i + 2)}) {
      total += value % 2 == 0 ? value : 0;
      count += value % 2 == 0 ? 1 : 0;
    }
    ASSERT_EQ(sums(i), total % 256) << i;
    ASSERT_EQ(is_odd_count(i), count % 2 == 1) << i;
  }
}

TEST(Vectorization, AtomicReductionsCountEveryLane) {
  Buffer<int> in = numbers(1003);
  Var x("x");
  RDom r(0, 1003);
  Func total("total"), histogram("histogram");
  total() += in(r);
  total.update().atomic().vectorize(r, 8);
  histogram(x) = 0;
  histogram(in(r) % 4) += 1;
  histogram.update().atomic().vectorize(r, 8);

  int expected_total = 0;
  std::vector<int> expected_bins(4);
  for (int i = 0; i < 1003; i++) {
    expected_total += pattern(i);
    expected_bins[pattern(i) % 4]++;
  }
  Buffer<int> added = total.realize();
  EXPECT_EQ(added(), expected_total);
  Buffer<int> bins = histogram.realize({4});
  EXPECT_EQ((std::vector{bins(0), bins(1), bins(2), bins(3)}), expected_bins);
}

TEST(Vectorization, AWholeLoopNeedsAConstantExtent) {
  Var x("x");
  Func f("f");
  f(x) = x;
  f.vectorize(x);
  EXPECT_THAT([&] { f.realize({8}); }, testing::ThrowsMessage<CompileError>(HasSubstr("Give that vectorize a factor")));
}

TEST(VectorLoads, AnUpsamplingIsRightAtEveryPhase) {
  const Buffer<int> in = numbers(64);
  Var x("x");
  for (const int factor : {2, 3, 4}) {
    Func out("out");
    out(x) = in((x + 1) / factor) + 1000 * BoundaryConditions::repeat_edge(in)(x / factor - 2);
    out.vectorize(x, 12);
    for (int first = 0; first < factor; first++) {
      Buffer<int> result(37);
      result.set_min(first);
      out.realize(result);
      result.for_each_element([&](int i) {
        EXPECT_EQ(result(i), pattern((i + 1) / factor) + 1000 * pattern(std::max(i / factor - 2, 0))) << i;
      });
    }
  }
}

TEST(VectorLoads, AClampedConversionSaturates) {
  float values[] = {NAN, -INFINITY, -3.5F, 2.9F, 41.5F, 16777218.F, 0x1p31F, INFINITY};
  const Buffer<float> in(values);
  const int converted[] = {0, INT32_MIN, -3, 2, 41, 16777218, INT32_MAX, INT32_MAX};
  Var x("x");
  Param<int> limit("limit");
  Func out("out");
  out(x) = {clamp(cast<int>(in(x)), 1, 40), clamp(cast<int>(in(x)), 0, limit), max(cast<int>(in(x)), 3)};
  out.vectorize(x, 8);
  for (const int high : {-2, 16777217, INT32_MAX}) {
    limit.set(high);
    const Realization results = out.realize({8});
    for (int i = 0; i < 8; i++) {
      EXPECT_EQ(Buffer<int>(results[0])(i), std::clamp(converted[i], 1, 40));
      EXPECT_EQ(Buffer<int>(results[1])(i), std::max(std::min(converted[i], high), 0));
      EXPECT_EQ(Buffer<int>(results[2])(i), std::max(converted[i], 3));
    }
  }
}

TEST(VectorLoads, ALoopInsideAVectorStaysVectorizedAtAnEdge) {
  ImageParam in(Float(32), 2, "in");
  Var x("x"), c("c");
  Func out("out");
  out(x, c) = BoundaryConditions::repeat_edge(in)(x - 1, c);
  out.reorder(c, x).vectorize(x, 8);
  const std::string code = out.lowered_stmt(get_host_target());
  for (size_t at = code.find(" out["); at != std::string::npos; at = code.find(" out[", at + 1)) {
    EXPECT_EQ(code.substr(at, 10), " out[ramp(");
  }
  EXPECT_THAT(code, HasSubstr(" out[ramp("));
}

TEST(VectorLoads, ATailInAnInteriorTileIsDense) {
  ImageParam in(Float(32), 2, "in");
  Param<int> reach("reach");
  Var x("x"), y("y"), xi("xi"), yi("yi");
  Func f("f"), out("out");
  f(x, y) = BoundaryConditions::repeat_edge(in)(x, y) * 2;
  out(x, y) = f(x - reach, y) + f(x + reach, y);
  out.tile(x, y, xi, yi, 16, 8);
  f.compute_at(out, x).vectorize(x, 16);
  const std::string code = out.lowered_stmt(get_host_target());
  EXPECT_THAT(code, testing::ContainsRegex("steady_end < f.x.extent:\n[^\n]* = [^\n]*in\\[ramp\\("));
}

} // namespace
} // namespace sylvite
