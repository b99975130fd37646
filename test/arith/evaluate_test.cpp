#include "arith/evaluate.h"

#include <cmath>

#include "arith/fixture.h"

namespace sylvite::ir {
namespace {

TEST(Fold, DivisionIsEuclideanAndTotal) {
  for (int a = -9; a <= 9; a++) {
    EXPECT_EQ(fold(Expr(a) / 0), Expr(0));
    EXPECT_EQ(fold(Expr(a) % 0), Expr(0));
    for (int b : {-4, -1, 2, 3}) {
      int64_t remainder = *as_int(fold(Expr(a) % b));
      EXPECT_EQ(*as_int(fold(Expr(a) / b)) * b + remainder, a);
      EXPECT_TRUE(remainder >= 0 && remainder < std::abs(b));
    }
  }
}

TEST(Fold, IntegersWrapAndKeepTheirSign) {
  EXPECT_EQ(fold(constant(UInt(8), 200) + 100), constant(UInt(8), 44));
  EXPECT_EQ(fold(constant(Int(8), -128) / -1), constant(Int(8), -128));
  EXPECT_EQ(fold(type_max(UInt(64)) / 2), constant(UInt(64), INT64_MAX));
  EXPECT_EQ(fold(type_max(UInt(64)) < 1), boolean(false));
  EXPECT_EQ(fold(binary(Op::ShiftRight, constant(Int(16), -5), 1)), constant(Int(16), -3));
  EXPECT_EQ(fold(binary(Op::ShiftLeft, constant(UInt(8), 0x81), 1)), constant(UInt(8), 2));
  EXPECT_EQ(fold(math(MathFunction::Abs, {constant(Int(8), -128)})), constant(UInt(8), 128));
  EXPECT_EQ(fold(math(MathFunction::Popcount, {constant(Int(8), -1)})), constant(Int(8), 8));
  EXPECT_EQ(fold(math(MathFunction::CountLeadingZeros, {constant(UInt(16), 1)})), constant(UInt(16), 15));
  EXPECT_EQ(fold(math(MathFunction::CountTrailingZeros, {constant(UInt(16), 0)})), constant(UInt(16), 16));
}

TEST(Fold, FloatsRoundInTheirOwnType) {
  EXPECT_EQ(fold(float_constant(Float(16), 2048) + float_constant(Float(16), 1)), float_constant(Float(16), 2048));
  EXPECT_EQ(fold(math(MathFunction::Round, {f32(2.5)})), f32(2));
  EXPECT_EQ(fold(f32(-1) % f32(4)), f32(3));
  EXPECT_EQ(fold(cast(Int(32), f32(-2.75))), Expr(-2));
  EXPECT_EQ(fold(cast(UInt(8), f32(256))), constant(UInt(8), 255));
  EXPECT_EQ(fold(cast(Float(32), 16777217)), f32(16777216));
  EXPECT_EQ(fold(reinterpret(UInt(32), f32(1))), constant(UInt(32), 0x3f800000));
  EXPECT_EQ(fold(reinterpret(BFloat(16), constant(UInt(16), 0xc000))), float_constant(BFloat(16), -2));
  EXPECT_EQ(fold(f32(NAN) <= f32(1)), boolean(false));
}

TEST(Fold, WhatDependsOnTheMachineIsLeftToIt) {
  for (const Expr &e : {min(f32(-0.0), f32(0)), binary(Op::ShiftLeft, 1, 32), math(MathFunction::Sin, {f32(1)}),
                        reinterpret(Float(32), 0x7fc00001)}) {
    EXPECT_FALSE(fold(e).defined()) << e;
  }
}

} // namespace
} // namespace sylvite::ir
