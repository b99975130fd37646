// Nodes, their fingerprints, the walks over them and the printer.
#include <gtest/gtest.h>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {
namespace {

class Exprs : public testing::Test {
protected:
  Symbols symbols;
  Expr x = symbols.variable("x"), y = symbols.variable("y");
};

TEST_F(Exprs, AreEqualExactlyWhenTheirStructureIs) {
  EXPECT_EQ(min(x + 1, y), min(x + 1, y));
  ExprSet distinct{x - y,
                   y - x,
                   x + y,
                   x + 1,
                   x + 2,
                   symbols.variable("x") + 1,
                   Expr(1),
                   constant(UInt(32), 1),
                   cast(Int(8), x),
                   cast(UInt(8), x),
                   float_constant(Float(32), 0.0),
                   float_constant(Float(32), -0.0)};
  EXPECT_EQ(distinct.size(), 12U);
}

TEST_F(Exprs, ConstantsWrapAndRoundToTheirType) {
  EXPECT_EQ(as_int(constant(UInt(8), 257)), 1);
  EXPECT_EQ(as_int(constant(Int(8), 200)), -56);
  EXPECT_EQ(as_int(type_min(Int(16))), -32768);
  EXPECT_EQ(as_int(type_max(UInt(64))), std::nullopt);
  EXPECT_EQ(as_float(float_constant(BFloat(16), 257)), 256);
}

TEST_F(Exprs, SubstitutionReplacesAllVariablesAtOnce) {
  EXPECT_EQ(substitute(x - y * x, {{x, y}, {y, x + 1}}), y - (x + 1) * y);
}

TEST_F(Exprs, AValueUsedTwiceIsVisitedAndPrintedOnce) {
  Expr e = x;
  for (int i = 0; i < 100; i++) {
    e = e * e + y;
  }
  int visits = 0;
  visit(e, [&](const Expr &) { return ++visits > 0; });
  EXPECT_EQ(visits, 202);
  EXPECT_LT(concat(e).size(), 5000U);
}

// Recursion this deep would overflow a thread's usual stack.
TEST_F(Exprs, ALongChainIsRewrittenPrintedAndFreedWithoutRecursion) {
  Expr e = x;
  for (int i = 0; i < 200000; i++) {
    e = e + 1;
  }
  e = substitute(e, {{x, y}});
  EXPECT_EQ(e->depth, 200000U);
  EXPECT_TRUE(uses_variable(e, y));
  EXPECT_FALSE(uses_variable(e, x));
  EXPECT_NE(concat(e).find("y + 1 + 1"), std::string::npos);
}

TEST_F(Exprs, PrintWithTheBracketsThatTheyNeed) {
  ArrayRef f = symbols.array("f", UInt(8), Array::Role::Input, MemoryType::Global);
  EXPECT_EQ(concat((x + 1) * y - (x - y)), "(x + 1)*y - (x - y)");
  EXPECT_EQ(concat(x / 4 * 4), "(x/4)*4");
  EXPECT_EQ(concat(load(f, {x, y}, x < 3) + 2), "f[x, y if x < 3] + uint8(2)");
}

TEST(Types, RepresentOthersOnlyWithoutLoss) {
  EXPECT_TRUE(Int(16).can_represent(UInt(8)));
  EXPECT_FALSE(Int(16).can_represent(UInt(16)));
  EXPECT_FALSE(UInt(32).can_represent(Int(8)));
  EXPECT_FALSE(Float(32).can_represent(Int(32)));
  EXPECT_FALSE(Float(16).can_represent(BFloat(16)));
  EXPECT_TRUE(Int(8).can_represent(int64_t{-128}));
  EXPECT_FALSE(Int(8).can_represent(int64_t{128}));
  EXPECT_FALSE(Float(32).can_represent(int64_t{(1 << 24) + 1}));
  EXPECT_FALSE(Float(32).can_represent(0.1));
}

} // namespace
} // namespace sylvite::ir
