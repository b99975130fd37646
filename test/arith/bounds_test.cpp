#include "arith/fixture.h"

namespace sylvite::ir {
namespace {

class Bounds : public ArithTest {
protected:
  using Ends = std::pair<Expr, Expr>;

  Ends over(const Expr &e, const Interval &range, ir::Floats floats = ir::Floats::Any) {
    Interval result = analyzer.bounds(e, {{x, range}}, floats);
    return {result.min, result.max};
  }
  Ends ends(const Expr &min, const Expr &max) { return {simplify(min), simplify(max)}; }
};

TEST_F(Bounds, UsesOfOneVariableCancel) {
  EXPECT_EQ(over((x + 7) - x, {m, n}), ends(7, 7));
  EXPECT_EQ(over(y - 2 * x, {m, n}), ends(y - 2 * n, y - 2 * m));
  EXPECT_EQ(over(x - x / 8 * 8, {}), ends(0, 7));
}

TEST_F(Bounds, ScalesOfUnknownSign) {
  EXPECT_EQ(over(x * s, {m, n}), ends(min(m * s, n * s), max(m * s, n * s)));
  EXPECT_EQ(over(x / s, {m, n}), ends(min(m / s, n / s), max(m / s, n / s)));
  assume(s > 0 && w > 0);
  EXPECT_EQ(over(x / s, {0, s * w - 1}), ends(0, w - 1));
  EXPECT_EQ(over(x % s, {0, s * w - 1}), ends(0, s - 1));
}

TEST_F(Bounds, ScalesWithAnOffset) {
  EXPECT_EQ(over(x * (s - 2), {m, n}), ends(min(m * (s - 2), n * (s - 2)), max(m * (s - 2), n * (s - 2))));
  assume(s >= 2 && w >= 1);
  EXPECT_EQ(over(x * (s - 2) + y, {m, n}), ends(m * (s - 2) + y, n * (s - 2) + y));
  EXPECT_EQ(over((x + y) * (2 - s), {m, n}), ends((n + y) * (2 - s), (m + y) * (2 - s)));
}

TEST_F(Bounds, RemaindersAndBits) {
  EXPECT_EQ(over(x % 8, {m, n}), ends(0, 7));
  EXPECT_EQ(over(x % 8, {8 * a + 1, 8 * a + 3}), ends(1, 3));
  Expr data = load(input(Int(32)), {x});
  EXPECT_EQ(over(binary(Op::BitAnd, data, 12), {m, n}), ends(0, 12));
  Expr word = load(input(UInt(32)), {x});
  EXPECT_EQ(over(cast(Int(32), binary(Op::ShiftRight, word, 24)), {m, n}), ends(0, 255));
  EXPECT_EQ(over(cast(Int(32), word % 10), {m, n}), ends(0, 9));
  EXPECT_EQ(over(cast(Int(32), math(MathFunction::Abs, {x})), {-9, 4}), ends(0, 9));
}

TEST_F(Bounds, LoadsHaveTheRangeOfTheirType) {
  EXPECT_EQ(over(cast(Int(32), load(input(UInt(8)), {3})) / 2, {m, n}), ends(0, 127));
  EXPECT_EQ(over(load(input(Int(32)), {3}), {m, n}), Ends());
  EXPECT_EQ(over(clamp(load(input(Int(32)), {x}), 0, n), {}), ends(0, max(n, 0)));
  EXPECT_EQ(over(x + 1, {0, cast(Int(32), load(input(UInt(8)), {3}))}), ends(1, 256));
}

TEST_F(Bounds, NarrowingCastsThatFit) {
  EXPECT_EQ(over(cast(Int(32), cast(UInt(8), x)), {3, 200}), ends(3, 200));
  EXPECT_EQ(over(cast(Int(32), cast(UInt(8), x)), {3, 300}), ends(0, 255));
  EXPECT_EQ(over(cast(Int(32), cast(UInt(8), x) + 100), {3, 200}), ends(0, 255));
}

TEST_F(Bounds, Floats) {
  Expr unit = clamp(load(input(Float(32)), {x}), f32(0), f32(1));
  EXPECT_EQ(over(cast(Int(32), unit * f32(255) + f32(0.5)), {}, ir::Floats::Finite), ends(0, 255));
  EXPECT_EQ(over(cast(Int(32), unit * f32(255) + f32(0.5)), {}), Ends());
  EXPECT_EQ(over(cast(Int(32), math(MathFunction::Sqrt, {unit * f32(16)})), {}, ir::Floats::Finite), ends(0, 4));
  EXPECT_EQ(over(cast(Int(32), math(MathFunction::Floor, {cast(Float(32), x) / f32(-3)})), {1, 10}), ends(-4, -1));
  EXPECT_EQ(over(cast(Int(32), load(input(Float(32)), {x})), {}), Ends());
}

TEST_F(Bounds, SelectsAreRefinedByTheirConditions) {
  EXPECT_EQ(over(select(x < 10, x, 0), {0, 100}), ends(0, 9));
  EXPECT_EQ(over(select(x < 0, 0 - x, x), {-5, 3}), ends(0, 5));
  EXPECT_EQ(over(select(n < 0, x, x + 1), {0, 3}), ends(select(n < 0, 0, 1), select(n < 0, 3, 4)));
}

TEST_F(Bounds, BoundaryConditionsStayInsideTheImage) {
  assume(n >= 1);
  Expr last = m + n - 1;
  for (const Expr &v : {y + x - 1, 2 * x, x / 2}) {
    Expr wrapped = clamp((v - m) % n + m, m, last);
    for (const Expr &inside : {likely(clamp(likely(v), m, last)), clamp(v, m, last), v}) {
      Expr e = select(v < m || last < v, wrapped, inside);
      for (const Expr &form : {e, simplify(e)}) {
        auto [least, greatest] = over(form, {0, w - 1});
        EXPECT_TRUE(proves(m <= least && greatest <= last)) << form << " is in " << least << ", " << greatest;
      }
    }
  }
}

TEST_F(Bounds, PromisesActAsClamps) {
  Expr data = load(input(Int(32)), {likely(x)});
  Expr promised = make_node(Op::PromiseAtLeast, Int(32), {make_node(Op::PromiseAtMost, Int(32), {data, n}), m});
  EXPECT_EQ(over(promised, {}), ends(m, max(m, n)));
  EXPECT_EQ(over(min(likely(x), n), {0, w}), ends(min(0, n), min(w, n)));
}

TEST_F(Bounds, TheHullOfAClampedStencil) {
  Interval hull = analyzer.hull(Interval::point(clamp(x - 1, m, n)), Interval::point(clamp(x + 1, m, n)));
  EXPECT_EQ(Ends(hull.min, hull.max), ends(clamp(x - 1, m, n), clamp(x + 1, m, n)));
}

TEST_F(Bounds, ChainsOfStencilsStaySmall) {
  Interval region{16 * a, 16 * a + 15};
  for (int stage = 1; stage <= 100; stage++) {
    Interval needed = analyzer.bounds(clamp(x, m, n), {{x, region}});
    for (int offset : {-1, 1}) {
      needed = analyzer.hull(needed, analyzer.bounds(clamp(x + offset, m, n), {{x, region}}));
    }
    region = needed;
    ASSERT_LE(std::max(region.min->depth, region.max->depth), 8U) << region.min << ", " << region.max;
    ASSERT_EQ(analyzer.range(region.max - region.min).max, 15 + 2 * stage) << region.min << ", " << region.max;
  }
}

TEST_F(Bounds, ExtentsStayConstantThroughNamedRegions) {
  Interval region{16 * a, min(16 * a + 15, w)};
  for (int stage = 1; stage <= 12; stage++) {
    Interval needed = analyzer.hull(analyzer.bounds(clamp(x - 1, m, n), {{x, region}}),
                                    analyzer.bounds(clamp(x + 1, m, n), {{x, region}}));
    region = {symbols.variable("min"), symbols.variable("max")};
    define(region.min, needed.min);
    define(region.max, needed.max);
    ASSERT_EQ(analyzer.range(region.max - region.min).max, 15 + 2 * stage);
  }
}

TEST_F(Bounds, PyramidsKeepConstantExtents) {
  Interval region{16 * a, 16 * a + 15};
  for (int level = 0; level < 8; level++) {
    region = analyzer.hull(analyzer.bounds(clamp(x / 2 - 1, m, n), {{x, region}}),
                           analyzer.bounds(clamp(x / 2 + 1, m, n), {{x, region}}));
    ASSERT_LE(analyzer.range(region.max - region.min).max.value_or(99), 10) << region.min << ", " << region.max;
  }
}

} // namespace
} // namespace sylvite::ir
