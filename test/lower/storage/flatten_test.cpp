#include "lower/storage/flatten.h"

#include "arith/linear.h"
#include "lower/pass_test.h"

namespace sylvite::ir {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Flatten : public PassTest {
protected:
  Expr flattened(const Expr &access) {
    apply({flatten}, Evaluate{access});
    return module.body.as<Evaluate>()->value;
  }

  /// What allocating x by y by 129 bytes gives.
  std::optional<Interpreter::Failure> allocation_failure(int width, int height) {
    ArrayRef big = temporary("big", MemoryType::Global, UInt(8));
    apply({flatten}, Allocate{big, dense({x, y, 129}), Store{load(big, {1, 1, 128}), constant(UInt(8), 1)}});
    return run(all<Assert>(module.body).at(0), {{x, width}, {y, height}}).failure;
  }

  Expr x = parameter("x"), y = parameter("y");
};

TEST_F(Flatten, KeepsTheMeaningOfPaddedAndReorderedLayouts) {
  ArrayRef in = buffer("in", {{{3, 1}, {4, 5}}, 16});
  ArrayRef out = buffer("out", {{{3, x}, {4, 1}}, 16});
  ArrayRef tile = temporary("tile", MemoryType::Stack);
  Expr i = variable("i"), j = variable("j");
  auto each = [&](const Stmt &s) { return For{j, 4, LoopKind::Serial, For{i, 3, LoopKind::Serial, s}}; };
  apply({flatten}, Allocate{tile, dense({4, 3}),
                            block({each(Store{load(tile, {j, i}), load(in, {i, j})}),
                                   each(Store{load(out, {i, j}), load(tile, {3 - j, i})})})});
  expect_same_results({{x, 6}});
}

TEST_F(Flatten, ProvesAlignmentFromTheLayoutAndTheIndex) {
  ArrayRef aligned = buffer("aligned", dense({y * 8, 4}, 32));
  EXPECT_EQ(flattened(load(aligned, {x * 8, y}))->payload, 32U);
  EXPECT_EQ(flattened(load(aligned, {x * 4, y}))->payload, 16U);
  EXPECT_EQ(flattened(load(aligned, {x * 8 - 2, y}))->payload, 8U);
  EXPECT_EQ(flattened(load(aligned, {x, y}))->payload, 4U);
  EXPECT_EQ(flattened(load(aligned, {0, 0}))->payload, 32U);
  EXPECT_EQ(flattened(load(buffer("odd_rows", dense({y, 4})), {x * 8, y}))->payload, 4U);
  EXPECT_EQ(flattened(load(buffer("undeclared", dense({64}, 4)), {x * 8}))->payload, 4U);
}

TEST_F(Flatten, ARowGivesADenseRampAndAColumnAStridedOne) {
  ArrayRef image = buffer("image", dense({100, 100}));
  Expr row = flattened(load(image, {ramp(x, 1, 8), broadcast(y, 8)}))[0];
  ASSERT_EQ(row.op(), Op::Ramp);
  EXPECT_TRUE(is_constant(row[1], 1));
  EXPECT_TRUE(is_constant(flattened(load(image, {broadcast(x, 8), ramp(y, 1, 8)}))[0][1], 100));
}

TEST_F(Flatten, NeighboursDifferByAConstantInEitherIndexType) {
  ArrayRef image = buffer("image", dense({y, 100}));
  for (int bits : {32, 64}) {
    Linear left = linear_form(flattened(load(image, {x, x + 1}))[0]);
    Linear right = linear_form(flattened(load(image, {x + 3, x + 1}))[0]);
    EXPECT_EQ(left.type, Int(bits));
    EXPECT_EQ(left.terms, right.terms);
    EXPECT_EQ(right.constant - left.constant, 3);
    module.target = module.target.with_feature(Target::LargeBuffers);
  }
}

TEST_F(Flatten, ATemporaryPast32BitsFailsRatherThanWraps) {
  EXPECT_FALSE(allocation_failure(4096, 4000));
  EXPECT_TRUE(allocation_failure(65536, 65536));
  std::optional<Interpreter::Failure> failure = allocation_failure(4096, 4096);
  ASSERT_TRUE(failure);
  EXPECT_EQ(failure->code, sylvite_error_code_buffer_allocation_too_large);
  EXPECT_THAT(failure->message, AllOf(HasSubstr("big is too large: 4096 x 4096 x 129"), HasSubstr("large_buffers")));
}

TEST_F(Flatten, LargeBuffersComputeStridesIn64Bits) {
  module.target = module.target.with_feature(Target::LargeBuffers);
  EXPECT_TRUE(allocation_failure(1 << 30, 1 << 30));
  EXPECT_FALSE(allocation_failure(65536, 65536));
  Expr index = all<Store>(module.body).at(0).target[0];
  EXPECT_EQ(run({}, {{x, 65536}, {y, 65536}}).scalar(index), 1 + 65536 + (int64_t{128} << 32));
}

} // namespace
} // namespace sylvite::ir
