#include "lower/loops/vectorize_loops.h"

#include "lower/pass_test.h"
#include "lower/storage/flatten.h"

namespace sylvite::ir {
namespace {

using testing::HasSubstr;

class VectorizeLoops : public PassTest {
protected:
  void vectorize(const Expr &extent, const Stmt &body) {
    apply({vectorize_loops, flatten}, For{x, extent, LoopKind::Vectorized, body});
  }

  /// The lanes of each Store.
  std::vector<int> store_widths() const {
    std::vector<int> widths;
    for (const Store &store : all<Store>(module.body)) {
      widths.push_back(store.target.type().lanes());
    }
    return widths;
  }

  static bool is_dense(const Expr &access) { return access[0].op() == Op::Ramp && is_constant(access[0][1], 1); }

  Expr n = parameter("n"), x = variable("f.x"), r = variable("f.r"), v = variable("v");
  ArrayRef in = buffer("in", dense({32})), out = buffer("out", dense({32}));
};

TEST_F(VectorizeLoops, MakesDenseAccessesThroughLets) {
  vectorize(8, Let{v, n * 8 + x, Store{load(out, {v}), load(in, {v + 1}) * load(in, {n})}});
  Store store = all<Store>(module.body).at(0);
  EXPECT_TRUE(is_dense(store.target));
  EXPECT_TRUE(is_dense(store.value[0]));
  EXPECT_EQ(store.value[1].op(), Op::Broadcast);
  expect_same_results({{n, 2}});
}

TEST_F(VectorizeLoops, ARowThatMemoryChoosesStaysDense) {
  vectorize(8, Let{v, load(out, {0}) % 4 + x, block({Store{load(out, {x}), 1}, Store{load(in, {v}), 2}})});
  EXPECT_TRUE(is_dense(all<Store>(module.body).at(1).target));
}

TEST_F(VectorizeLoops, GathersAndScatters) {
  vectorize(8, Let{v, load(in, {x * 2}) % 5, Store{load(out, {v}), load(in, {v + x / 2})}});
  EXPECT_EQ(store_widths(), std::vector{8});
  expect_same_results();
}

TEST_F(VectorizeLoops, MasksWhatADivergentBranchSkips) {
  Stmt inner = If{equal(load(in, {x + n}) % 2, 0), Store{load(out, {x + n}), load(in, {n})}, Store{load(out, {x}), x}};
  vectorize(7, If{x + n < 32, inner});
  EXPECT_EQ(store_widths(), (std::vector{7, 7}));
  for (int first : {8, 29, 40}) {
    expect_same_results({{n, first}});
  }
}

TEST_F(VectorizeLoops, MasksAnExtentThatIsOnlyBounded) {
  vectorize(min(n, 8), Store{load(out, {x}), x});
  EXPECT_EQ(store_widths(), std::vector{8});
  expect_same_results({{n, 5}});
}

TEST_F(VectorizeLoops, EachLaneGetsItsOwnInnerArray) {
  ArrayRef sum = temporary("sum", MemoryType::Stack);
  Expr total = load(sum, {1});
  Stmt reduce = For{r, n, LoopKind::Serial, Store{total, total + load(in, {x + r})}};
  vectorize(4, Allocate{sum, dense({2}), block({Store{total, 0}, reduce, Store{load(out, {x}), total}})});
  EXPECT_EQ(store_widths(), (std::vector{4, 4, 4}));
  expect_same_results({{n, 3}});
}

TEST_F(VectorizeLoops, AnInnerLoopWhoseExtentVariesRunsLaneByLane) {
  vectorize(4, For{r, x, LoopKind::Serial, Store{load(out, {x * 4 + r}), r}});
  expect_same_results();
}

TEST_F(VectorizeLoops, TheInnermostOfNestedLoopsGivesTheLanes) {
  vectorize(2, For{r, 8, LoopKind::Vectorized, Store{load(out, {x * 8 + r}), load(in, {r}) + x}});
  EXPECT_EQ(store_widths(), (std::vector{8, 8}));
  expect_same_results();
}

TEST_F(VectorizeLoops, ABranchReadsOnlyWhatItTakes) {
  vectorize(8, Store{load(out, {x}), make_node(Op::Branch, Int(32), {x < 3, load(in, {x + 29}), 0})});
  expect_same_results();
}

TEST_F(VectorizeLoops, PrintsOnceForEachActiveLaneInOrder) {
  auto print = [](const Expr &value) { return make_node(Op::Print, Int(32), {value, value}, 1); };
  vectorize(4, If{x < 3, Store{load(out, {x}), print(x)}});
  EXPECT_EQ(expect_same_results().printed, (std::vector<int64_t>{0, 1, 2}));
  vectorize(4, If{x < 3, Let{v, print(7), Store{load(out, {x}), v}}});
  EXPECT_EQ(expect_same_results().printed, (std::vector<int64_t>{7, 7, 7}));
}

TEST_F(VectorizeLoops, AnAtomicReductionCombinesItsLanesFirst) {
  Expr total = load(out, {0});
  for (const Expr &update : {load(in, {x}) + total + 1, max(total, load(in, {x}))}) {
    vectorize(7, Store{total, update, true});
    EXPECT_EQ(store_widths(), std::vector{1});
    EXPECT_GT(expect_same_results().vector_ops[Op::Load], 0);
  }
}

TEST_F(VectorizeLoops, LanesThatMeetInOneBinAllCount) {
  Expr bin = load(out, {load(in, {x}) % 3});
  for (bool atomic : {true, false}) {
    vectorize(8, Store{bin, bin + 1, atomic});
    expect_same_results();
  }
  vectorize(8, Let{v, bin + 1, Store{bin, v, true}});
  expect_same_results();
}

TEST_F(VectorizeLoops, NamesALoopThatCannotBeAVector) {
  Stmt body = Store{load(out, {x}), x};
  EXPECT_THAT(refusal(vectorize_loops, For{x, n, LoopKind::Vectorized, body}),
              HasSubstr("Give that vectorize a factor"));
  EXPECT_THAT(refusal(vectorize_loops, For{x, 70'000, LoopKind::Vectorized, body}),
              HasSubstr("f.x across 70000 lanes: the limit is 4096"));
}

} // namespace
} // namespace sylvite::ir
