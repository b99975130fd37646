#include "arith/fixture.h"

namespace sylvite::ir {
namespace {

class Prove : public ArithTest {};

TEST_F(Prove, LoopVariablesStayBelowTheirExtents) {
  loop(a, (n + 7) / 8);
  EXPECT_TRUE(proves(8 * a <= n - 1));
  EXPECT_FALSE(proves(8 * a + 1 <= n - 1));
  EXPECT_TRUE(proves(n >= 1));
  loop(x, min(8, n - 8 * a));
  EXPECT_TRUE(proves(8 * a + x < n));
  EXPECT_EQ(analyzer.range(x).max, 7);
}

TEST_F(Prove, AssumptionsRemoveClamps) {
  assume(x <= n - 1 && m <= x);
  EXPECT_EQ(simplify(clamp(x, m, n - 1)), x);
  EXPECT_TRUE(proves(x - 1 <= n - 1));
  EXPECT_FALSE(proves(x + 1 <= n - 1));
}

TEST_F(Prove, AssumptionsOverSeveralVariables) {
  loop(a, (n + 127) / 128);
  loop(t, 32);
  assume(128 * a + 127 <= n);
  EXPECT_TRUE(proves(128 * a + 4 * t + 3 <= n));
  EXPECT_FALSE(proves(128 * a + 4 * t + 4 <= n));
}

TEST_F(Prove, NegatedAssumptions) {
  assume(!(c <= n - 1) && !(x < 0 || y < 0) && not_equal(a, b));
  EXPECT_TRUE(proves(!(c + 1 <= n)));
  EXPECT_TRUE(proves(x + y >= 0));
  EXPECT_TRUE(proves(not_equal(b + 1, a + 1)));
}

TEST_F(Prove, LooksThroughLets) {
  loop(a, (n + 7) / 8);
  define(w, min(8 * a, n - 8));
  loop(t, 8);
  define(x, w + t);
  EXPECT_TRUE(proves(x < n));
  EXPECT_FALSE(proves(x >= 0));
  assume(n >= 8);
  EXPECT_TRUE(proves(x >= 0));
  EXPECT_EQ(simplify(x), x);
}

TEST_F(Prove, TheIndicesOfAFusedLoop) {
  assume(s >= 0 && w >= 0);
  loop(t, s * w);
  EXPECT_TRUE(proves(s >= 1 && w >= 1));
  EXPECT_TRUE(proves(t % s >= 0 && t % s < s));
  EXPECT_TRUE(proves(t / s >= 0 && t / s < w));
  EXPECT_FALSE(proves(t / s < w - 1));
}

TEST_F(Prove, FusedLoopsOfComputedExtents) {
  assume(n >= 0 && w >= 0 && m >= 0);
  for (const Expr &inner : {n, n + 1, (n + 7) / 8, max(s, 0), n * 4}) {
    for (const Expr &outer : {w, w + 2, (w + 127) / 128, max(y - m + 1, 0), Expr(3)}) {
      Analyzer::Scope scope = analyzer.enter(For{t, simplify(inner * outer), LoopKind::Serial, {}});
      EXPECT_TRUE(proves(inner >= 1 && outer >= 1)) << inner << " by " << outer;
      EXPECT_TRUE(proves(t % inner < inner && t / inner < outer)) << inner << " by " << outer;
      EXPECT_EQ(analyzer.bounds(t / inner, {{t, {0, inner * outer - 1}}}).max, simplify(outer - 1)) << inner;
    }
  }
}

TEST_F(Prove, ExtentsOfClampedTiles) {
  EXPECT_EQ(analyzer.range(min(8 * a + 7, n) - 8 * a + 1).max, 8);
  EXPECT_EQ(analyzer.range(clamp(16 * a + 17, m, n) - clamp(16 * a - 1, m, n)).max, 18);
  EXPECT_EQ(analyzer.range(clamp(16 * a + 17, m, n) - clamp(16 * a - 1, m, n)).min, 0);
  EXPECT_EQ(analyzer.range(min(max(16 * a + 17, m), n) - min(max(16 * a - 1, m), n)).max, 18);
  EXPECT_EQ(analyzer.range(min(8 * a + 8, n) - max(8 * a - 1, m)).max, 9);
  EXPECT_EQ(analyzer.range(max(min(8 * a + 7, n) - 8 * a + 1, 0) * 3).max, 24);
}

TEST_F(Prove, ExtentsThroughResampling) {
  EXPECT_EQ(analyzer.range((16 * a + 15) / 2 - (16 * a) / 2).max, 7);
  EXPECT_EQ(analyzer.range((x + 5) / 2 - x / 2).max, 3);
  EXPECT_EQ(analyzer.range((x + 5) / 2 - x / 2).min, 2);
  EXPECT_EQ(analyzer.range(clamp(x + 5, m, n) / 2 - clamp(x, m, n) / 2).max, 3);
  EXPECT_EQ(analyzer.range(clamp((x + 5) / 2, m, n) - clamp(x / 2 - 1, m, n)).max, 4);
  EXPECT_EQ(analyzer.range(clamp(2 * min(x, w) + 7, m, n) - clamp(2 * min(x, w) - 1, m, n)).max, 8);
}

TEST_F(Prove, NothingIsLearnedAboutMemory) {
  Expr value = load(input(Int(32)), {x});
  assume(value < 5 && y < 5);
  define(w, value);
  EXPECT_FALSE(proves(value < 5));
  EXPECT_FALSE(proves(equal(w, value)));
  EXPECT_TRUE(proves(y < 5));
}

} // namespace
} // namespace sylvite::ir
