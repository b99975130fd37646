#include "lower/loops/unroll_loops.h"

#include "arith/linear.h"
#include "lower/pass_test.h"

namespace sylvite::ir {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class UnrollLoops : public PassTest {
protected:
  Expr n = parameter("n"), i = variable("f.i"), j = variable("f.j");
  ArrayRef out = buffer("out", dense({100'000}));
};

TEST_F(UnrollLoops, InlinesLetsSoThatIndicesDifferByConstants) {
  Expr x = variable("x");
  apply({unroll_loops}, For{i, 4, LoopKind::Unrolled, Let{x, n * 4 + i, Store{load(out, {x + x}), x}}});
  std::vector<Store> stores = all<Store>(module.body);
  ASSERT_EQ(stores.size(), 4U);
  for (int copy = 0; copy < 4; copy++) {
    EXPECT_EQ(linear_form(stores[copy].target[0]).constant, 2 * copy);
    EXPECT_EQ(linear_form(stores[copy].target[0]).coefficient_of(n), 8);
  }
}

TEST_F(UnrollLoops, GuardsAnExtentThatIsOnlyBounded) {
  apply({unroll_loops}, For{i, min(n, 3), LoopKind::Unrolled, Store{load(out, {i}), i}});
  EXPECT_EQ(all<Store>(module.body).size(), 3U);
  for (int extent : {-1, 2, 7}) {
    expect_same_results({{n, extent}});
  }
}

TEST_F(UnrollLoops, CopiesShareAGuard) {
  apply({unroll_loops}, For{i, 6, LoopKind::Unrolled, If{i / 3 < n, Store{load(out, {i}), i}}});
  EXPECT_EQ(all<If>(module.body).size(), 2U);
  for (int rows : {0, 1, 2}) {
    expect_same_results({{n, rows}});
  }
}

TEST_F(UnrollLoops, EachCopyReadsItsGuardFromMemory) {
  Expr count = load(out, {0});
  apply({unroll_loops}, For{i, 3, LoopKind::Unrolled, If{count < n, Store{count, count + 1}}});
  EXPECT_EQ(all<If>(module.body).size(), 3U);
}

TEST_F(UnrollLoops, ReadsAnExtentFromMemoryOnce) {
  apply({unroll_loops}, For{i, min(load(out, {0}), 3), LoopKind::Unrolled, Store{load(out, {i}), 0}});
  expect_same_results();
}

TEST_F(UnrollLoops, AnInnerExtentMayDependOnTheOuterLoop) {
  Stmt inner = For{j, i + 1, LoopKind::Unrolled, Store{load(out, {i * 4 + j}), j}};
  apply({unroll_loops}, For{i, 4, LoopKind::Unrolled, inner});
  EXPECT_EQ(all<Store>(module.body).size(), 10U);
  expect_same_results();
}

TEST_F(UnrollLoops, UnrollsVectorizedLoopsOnlyInKernels) {
  Stmt loop = For{i, 4, LoopKind::Vectorized, Produce{"f", {out}, Store{load(out, {i}), i}}};
  apply({unroll_loops}, block({loop, kernel({variable("b"), 1}, {variable("t"), 1}, loop)}));
  EXPECT_EQ(all<For>(module.body).size(), 1U);
  EXPECT_EQ(all<Produce>(all<Launch>(module.body).at(0).body).size(), 4U);
}

TEST_F(UnrollLoops, NamesALoopWithNoBound) {
  EXPECT_THAT(refusal(unroll_loops, For{i, n, LoopKind::Unrolled, Store{load(out, {i}), i}}),
              AllOf(HasSubstr("Cannot unroll the loop f.i"), HasSubstr("Give that unroll a factor")));
}

TEST_F(UnrollLoops, RefusesTooManyStatements) {
  Stmt inner = For{j, 100'000, LoopKind::Unrolled, Store{load(out, {j}), i}};
  EXPECT_THAT(refusal(unroll_loops, For{i, 100'000, LoopKind::Unrolled, inner}),
              HasSubstr("the loop f.i 100000 ways takes the pipeline past the limit of 5000000"));
}

TEST_F(UnrollLoops, MakesAHundredThousandStatements) {
  Stmt inner = For{j, 10, LoopKind::Unrolled, Store{load(out, {i * 10 + j}), n + i}};
  apply({unroll_loops}, For{i, 10'000, LoopKind::Unrolled, inner});
  EXPECT_EQ(all<Store>(module.body).size(), 100'000U);
}

} // namespace
} // namespace sylvite::ir
