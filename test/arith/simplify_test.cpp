#include <cmath>

#include "arith/fixture.h"
#include "arith/linear.h"

namespace sylvite::ir {
namespace {

class Simplify : public ArithTest {};

TEST_F(Simplify, SumsPutOlderVariablesFirstAndTheConstantLast) {
  EXPECT_EQ(simplify(3 + x + (y + n) * 2 - y), n * 2 + y + x + 3);
  EXPECT_EQ(simplify((x + 7) - x), Expr(7));
  EXPECT_EQ(simplify(0 - m + x), x - m);
}

TEST_F(Simplify, LinearFormGathersLongAndSharedSums) {
  Expr doubled = x + y * 3 + 1;
  for (int i = 0; i < 20; i++) {
    doubled = doubled + doubled;
  }
  Linear form = linear_form(doubled - n);
  EXPECT_EQ(form.coefficient_of(y), 3 << 20);
  EXPECT_EQ(form.coefficient_of(n), -1);
  EXPECT_EQ(form.coefficient_of(m), 0);
  EXPECT_EQ(form.constant, 1 << 20);
  EXPECT_EQ(linear_form(doubled * 4096).coefficient_of(doubled * 4096), 1);
}

TEST_F(Simplify, DivisionByConstantsUsesRanges) {
  loop(b, 8);
  loop(c, 4);
  EXPECT_EQ(simplify((8 * a + b) / 8), a);
  EXPECT_EQ(simplify((8 * a + b) % 8), b);
  EXPECT_EQ(simplify((128 * a + 4 * b + c) / 4), a * 32 + b);
  EXPECT_EQ(simplify((4 * t + c) / 32), t / 8);
  EXPECT_EQ(simplify((4 * t + 3) % 32), t % 8 * 4 + 3);
  EXPECT_EQ(simplify((16 * y + x) / 8), y * 2 + x / 8);
  EXPECT_EQ(simplify((t + 128 * 3) / 32), t / 32 + 12);
  EXPECT_EQ(simplify((x - 1) / -2), simplify(1 - (x + 1) / 2));
  EXPECT_EQ(simplify(x / 0), Expr(0));
}

TEST_F(Simplify, NestedDivisionsHaveOneForm) {
  EXPECT_EQ(simplify(x / 4 / 8), x / 32);
  EXPECT_EQ(simplify(x % 32 % 8), x % 8);
  EXPECT_EQ(simplify(t % 32 / 4), t / 4 % 8);
  EXPECT_EQ(simplify(t / 4 % 8), t / 4 % 8);
  EXPECT_EQ(simplify(n / 4 * 4 % 4), Expr(0));
  EXPECT_EQ(simplify(binary(Op::ShiftRight, t, 2)), t / 4);
}

TEST_F(Simplify, QuotientsAndRemaindersRecombine) {
  EXPECT_EQ(simplify(x / 8 * 8 + x % 8), x);
  EXPECT_EQ(simplify((x + 3) / 8 * 24 + y + (x + 3) % 8 * 3), y + x * 3 + 9);
  EXPECT_EQ(simplify(x / 32 * 32 + x % 32 / 4 * 4 + x % 4), x);
  EXPECT_EQ(simplify(x / 4 % 8 * 4 + x % 4), x % 32);
  EXPECT_NE(simplify(t / s * s + t % s), t) << "s may be 0";
  assume(s > 0);
  EXPECT_EQ(simplify(t / s * s + t % s), t);
}

TEST_F(Simplify, DivisionByRunTimeValues) {
  loop(b, s);
  EXPECT_EQ(simplify((a * s + b) / s), a);
  EXPECT_EQ(simplify((a * s + b) % s), b);
  EXPECT_EQ(simplify(((a + 2) * s + b) / s), a + 2);
  EXPECT_EQ(simplify((a * s - 1) / s), a + -1);
  EXPECT_NE(simplify((a * s + b + 1) / s), a);
  loop(c, (n + 7) / 8);
  EXPECT_EQ(simplify((a * ((n + 7) / 8) + c) / ((n + 7) / 8)), a);
  loop(t, n - m + 1);
  EXPECT_EQ(simplify((a * (n - m + 1) + t) / (n - m + 1)), a);
}

TEST_F(Simplify, TheMiddleOneOfThreeFusedLoopsStaysInItsExtent) {
  assume(s > 0 && n > 0);
  const Expr tiles = (n + 7) / 8;
  EXPECT_TRUE(proves(x % (s * tiles) / tiles < s));
  EXPECT_FALSE(proves(x % (s * tiles) / tiles < s - 1));
}

TEST_F(Simplify, AlignmentPassesThroughLetsProductsAndAssumptions) {
  assume(equal(n % 4, 0));
  define(w, n * y + 8 * x);
  EXPECT_TRUE(analyzer.alignment(w).is_multiple_of(4));
  EXPECT_FALSE(analyzer.alignment(w).is_multiple_of(8));
  EXPECT_EQ(simplify((w + 6) % 4), Expr(2));
  EXPECT_EQ(simplify((n + 3) / 4), n / 4);
  EXPECT_EQ(simplify((n + 3) / 4 * 4), n);
  EXPECT_TRUE(analyzer.alignment(min(8 * a, n - 8)).is_multiple_of(4));
  EXPECT_TRUE(proves(4 * a >= n || 4 * a + 3 < n));
  EXPECT_EQ(simplify(4 * a + 3 < n), a * 4 < n);
}

TEST_F(Simplify, ProductsDistributeOnlyTheirConstants) {
  EXPECT_EQ(simplify((y + 3) * s), s * 3 + s * y);
  EXPECT_EQ(simplify((y - m + 1) * s - s * (y - m)), s);
  EXPECT_EQ(simplify((y - m) * s + (m - y) * s), Expr(0));
  EXPECT_EQ(find_all(simplify((y - m) * s), Op::Sub), std::vector{m - y});
  EXPECT_EQ(simplify(x * (y * 2) * s), simplify(s * x * y * 2));
}

TEST_F(Simplify, TilesHaveConstantExtents) {
  EXPECT_EQ(simplify((min(8 * a, n - 8) + 7) - min(8 * a, n - 8)), Expr(7));
  EXPECT_EQ(simplify(min(8 * a + 7, n - 1) - min(8 * a, n - 8)), Expr(7));
  EXPECT_EQ(simplify(min(x + 1, y + 1) - min(x, y)), Expr(1));
  EXPECT_EQ(simplify(min(x + a, x + b)), min(a, b) + x);
}

TEST_F(Simplify, NeedlessOperandsOfMinAndMaxGo) {
  EXPECT_EQ(simplify(min(x, x + 2)), x);
  EXPECT_EQ(simplify(min(min(x, n), x + 1)), min(n, x));
  EXPECT_EQ(simplify(max(min(a, b), a)), a);
  EXPECT_EQ(simplify(clamp(clamp(x, m, n), m, n)), simplify(clamp(x, m, n)));
  EXPECT_EQ(simplify(min(8 * ((n + 7) / 8) - 1, n - 1)), n + -1);
}

TEST_F(Simplify, DataIsNotRearrangedIntoOverflow) {
  Expr best = load(input(Int(32)), {x});
  Expr other = load(input(Int(32)), {y});
  EXPECT_EQ(simplify(max(best, other + 1)), max(best, other + 1));
  EXPECT_EQ(simplify((best + -1) / 2), (best + -1) / 2);
  EXPECT_EQ(simplify(best - other < n), best - other < n);
}

TEST_F(Simplify, ComparisonsHaveOneForm) {
  EXPECT_EQ(simplify(x <= n - 1), x < n);
  EXPECT_EQ(simplify(!(n - x <= 0)), x < n);
  EXPECT_EQ(simplify(2 * x + 1 < 2 * n), x < n);
  EXPECT_EQ(simplify(equal(n + 1, x + 1)), simplify(equal(x, n)));
  EXPECT_EQ(simplify(equal(2 * x, 2 * y + 1)), boolean(false));
  EXPECT_EQ(simplify(x < n && y < m && x + 3 < n), y < m && x + 3 < n);
  EXPECT_EQ(simplify(x < n || n <= x), boolean(true));
}

TEST_F(Simplify, AssumptionsReplaceVariablesUntilTheirScopeEnds) {
  Expr flag = symbols.variable("flag", Bool());
  {
    Analyzer::Scope scope = analyzer.assume(equal(n, 4) && !flag);
    EXPECT_EQ(simplify(select(flag, y, x * n)), x * 4);
  }
  EXPECT_EQ(simplify(select(flag, y, x * n)), select(flag, y, n * x));
}

TEST_F(Simplify, ASelectKeepsTheClampsOfItsLoads) {
  ArrayRef image = input(Int(32));
  Expr clamped = simplify(load(image, {min(x, n - 1)}));
  EXPECT_EQ(simplify(select(x < n, min(x, n - 1), 0)), select(x < n, x, 0));
  EXPECT_EQ(simplify(select(x < n, clamped + 1, 0)), select(x < n, clamped + 1, 0));
  EXPECT_EQ(simplify(make_node(Op::Branch, Int(32), {x < n, clamped, 0}))[1], load(image, {x}));
  EXPECT_EQ(simplify(load(image, {min(x, n - 1)}, x < n)), load(image, {x}, x < n));
  EXPECT_EQ(simplify(load(image, {clamped + 1}, x < n)), load(image, {clamped + 1}, x < n));
  EXPECT_EQ(simplify(load(image, {x}, x < x)), Expr(0));
}

TEST_F(Simplify, MarksSurviveUntilTheyAreProved) {
  Expr promised = make_node(Op::PromiseAtMost, Int(32), {x, 9});
  EXPECT_EQ(simplify(min(likely(1 + x), n)), min(likely(x + 1), n));
  EXPECT_EQ(simplify(likely(x <= n - 1)), likely(x < n));
  EXPECT_EQ(simplify(promised), promised);
  EXPECT_EQ(analyzer.range(promised).max, 9);
  EXPECT_EQ(analyzer.range(min(likely(x + 1), n) - x).max, 1);
  loop(x, min(n, 5));
  EXPECT_EQ(simplify(likely(x < n)), boolean(true));
  EXPECT_EQ(simplify(min(likely(x + 1), n)), likely(x + 1));
  EXPECT_EQ(simplify(promised), x);
}

TEST_F(Simplify, EffectsStay) {
  Expr printed = make_node(Op::Print, Int(32), {x, x}, 1);
  for (const Expr &e : {printed * 0, printed + 1 - printed, select(x < x, printed, 1), min(printed, printed + 1)}) {
    EXPECT_TRUE(simplify(e)->has_effects) << e;
  }
  EXPECT_EQ(simplify(make_node(Op::Require, Int(32), {x <= x, y, string_constant("no")})), y);
}

TEST_F(Simplify, FloatsKeepTheirBits) {
  Expr f = symbols.variable("f", Float(32));
  Expr g = symbols.variable("g", Float(32));
  for (const Expr &e :
       {f + f32(0), f * f32(0), binary(Op::Sub, f, f), (f + g) - f, f / f32(3), f - f32(-0.0), !(f < g), equal(f, f)}) {
    EXPECT_EQ(simplify(e), e);
  }
  EXPECT_EQ(simplify(f * f32(1)), f);
  EXPECT_EQ(simplify(f / f32(4)), f * f32(0.25));
  EXPECT_EQ(simplify((f32(1e8) + f32(1)) - f32(1e8)), f32(0));
  EXPECT_EQ(simplify(f32(-3) / f32(0)), f32(-INFINITY));
}

TEST_F(Simplify, NarrowIntegersWrap) {
  Expr byte = symbols.variable("byte", UInt(8));
  EXPECT_EQ(simplify(byte < byte + 1), byte < byte + 1);
  EXPECT_EQ(simplify(byte * 2 / 2), byte * 2 / 2);
  EXPECT_EQ(simplify(cast(UInt(8), min(cast(Int(32), byte), 255))), byte);
  EXPECT_EQ(simplify(cast(Int(32), cast(UInt(8), x))), cast(Int(32), cast(UInt(8), x)));
}

TEST_F(Simplify, VectorArithmeticMovesToScalars) {
  Expr lanes = ramp(x * 4, 1, 4);
  EXPECT_EQ(simplify((lanes + broadcast(y, 4)) * 2), ramp(y * 2 + x * 8, 2, 4));
  EXPECT_EQ(simplify(lanes / 4), broadcast(x, 4));
  EXPECT_EQ(simplify(lanes % 4), ramp(0, 1, 4));
  EXPECT_EQ(simplify(lanes - ramp(0, 1, 4)), broadcast(x * 4, 4));
  EXPECT_EQ(simplify(slice_lanes(lanes, 3)), x * 4 + 3);
  EXPECT_EQ(simplify(lanes / 2), lanes / 2);
  loop(x, n / 4);
  EXPECT_EQ(simplify(lanes < broadcast(n, 4)), constant(Bool(4), 1));
  EXPECT_EQ(simplify(min(lanes, broadcast(n - 1, 4))), lanes);
  EXPECT_NE(simplify(min(lanes, broadcast(n - 2, 4))), lanes);
}

} // namespace
} // namespace sylvite::ir
