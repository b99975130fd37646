#include "ir/verify.h"

#include "lower/pass_test.h"

namespace sylvite::ir {
namespace {

using testing::HasSubstr;

class Verify : public PassTest {
protected:
  std::string fault(const Stmt &s) {
    try {
      apply({}, s);
    } catch (const InternalError &error) {
      return error.what();
    }
    return "none";
  }

  Stmt in_kernel(const Stmt &body) { return kernel({variable("block"), 1}, {x, 32}, body); }

  Expr x = variable("x");
  ArrayRef out = buffer("out", dense({4, 4})), tile = temporary("tile", MemoryType::Stack);
  Stmt use_x = Store{load(out, {x, 0}), x};
};

TEST_F(Verify, NamesMustBeInScope) {
  EXPECT_THAT(fault(block({Let{x, 1, use_x}, use_x})), HasSubstr("a variable is not in scope: x"));
  EXPECT_THAT(fault(Evaluate{load(tile, {0})}), HasSubstr("an array is not in scope"));
}

TEST_F(Verify, ANameMayBeBoundBesideItselfButNotInside) {
  EXPECT_EQ(fault(block({Let{x, 1, use_x}, For{x, 4, LoopKind::Serial, use_x}, in_kernel(use_x)})), "none");
  EXPECT_THAT(fault(Let{x, 1, Let{x, 2, use_x}}), HasSubstr("bound inside its own binding"));
  EXPECT_THAT(fault(Allocate{tile, dense({}), Allocate{tile, dense({}), {}}}), HasSubstr("inside its own allocation"));
}

TEST_F(Verify, TypesMustAgree) {
  Expr byte = constant(UInt(8), 1);
  EXPECT_THAT(fault(Evaluate{make_node(Op::Add, Int(32), {1, byte})}), HasSubstr("operands' types do not agree"));
  EXPECT_THAT(fault(Evaluate{slice_lanes(broadcast(1, 4), 3, 2)}), HasSubstr("operands' types do not agree"));
  EXPECT_THAT(fault(Store{load(out, {0, 0}), byte}), HasSubstr("a store's value has another type"));
  EXPECT_THAT(fault(Let{x, byte, use_x}), HasSubstr("a Let's value has another type"));
  EXPECT_THAT(fault(If{broadcast(boolean(true), 2), {}}), HasSubstr("not a scalar bool"));
}

TEST_F(Verify, IndicesMatchTheLayoutUntilFlattened) {
  EXPECT_THAT(fault(Evaluate{load(out, {0})}), HasSubstr("do not match the layout"));
  EXPECT_EQ(fault(Evaluate{load(out, {0}, {}, 4)}), "none");
}

TEST_F(Verify, StatementsStayOnTheirProcessor) {
  EXPECT_EQ(fault(in_kernel(Barrier{})), "none");
  EXPECT_THAT(fault(Barrier{}), HasSubstr("outside any kernel"));
  EXPECT_THAT(fault(in_kernel(Assert{boolean(true), -1, {}})), HasSubstr("an assertion is inside a kernel"));
}

} // namespace
} // namespace sylvite::ir
