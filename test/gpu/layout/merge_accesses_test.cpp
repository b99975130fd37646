#include "gpu/layout/merge_accesses.h"

#include <random>

#include "lower/loops/unroll_loops.h"
#include "lower/pass_test.h"
#include "lower/storage/flatten.h"

namespace sylvite::ir {
namespace {

using Widths = std::vector<int>;

class MergeAccesses : public PassTest {
protected:
  void merge(const Stmt &body) {
    apply({unroll_loops, flatten, merge_accesses}, kernel({variable("block"), 1}, {thread, 2}, body));
  }

  static Stmt unrolled(const Expr &variable, int extent, const Stmt &body) {
    return For{variable, extent, LoopKind::Unrolled, body};
  }

  /// In bytes, in order.
  Widths loads_of(const ArrayRef &array) const {
    Widths widths;
    visit(module.body, [&](const Stmt &s) {
      auto note = [&](const Expr &e) {
        for (const Expr &read : find_all(e, Op::Load)) {
          if (read.array() == array) {
            widths.push_back(read.type().bytes() * read.type().lanes());
          }
        }
      };
      s.kind() == StmtKind::Store ? note(s.as<Store>()->value) : for_each_child(s, [](const Stmt &) {}, note);
      return true;
    });
    return widths;
  }

  Widths stores_to(const ArrayRef &array) const {
    Widths widths;
    for (const Store &store : all<Store>(module.body)) {
      if (store.target.array() == array) {
        widths.push_back(store.value.type().bytes() * store.value.type().lanes());
      }
    }
    return widths;
  }

  Stmt copy(int element) const { return Store{load(out, {thread * 8 + element}), load(in, {thread * 8 + element})}; }

  Expr n = parameter("n"), thread = variable("thread"), i = variable("i"), j = variable("j");
  ArrayRef in = buffer("in", dense({64})), out = buffer("out", dense({64}));
};

TEST_F(MergeAccesses, AMatmulStepLoadsSixteenBytesAtATime) {
  ArrayRef a = temporary("a", MemoryType::GPUShared), b = temporary("b", MemoryType::GPUSharedAsync);
  ArrayRef sums = temporary("sums", MemoryType::Register);
  Expr k = variable("k"), sum = load(sums, {j, i});
  Stmt update = Store{sum, sum + load(a, {thread * 4 + i / 4 * 16 + i % 4, k}) * load(b, {thread * 8 + j, k})};
  Stmt step = unrolled(k, 2, unrolled(i, 8, unrolled(j, 8, update)));
  merge(Allocate{a, dense({68, 2}), Allocate{b, dense({64, 2}), Allocate{sums, dense({8, 8}), step}}});
  EXPECT_EQ(loads_of(a), Widths(4, 16));
  EXPECT_EQ(loads_of(b), Widths(4, 16));
  // Each load waits for its first use, which keeps few registers busy.
  std::vector<Let> loads = all<Let>(module.body);
  EXPECT_EQ(all<Store>(loads.at(2).body).size(), 128 - 4U);
  EXPECT_EQ(all<Store>(loads.at(4).body).size(), 64U);
}

TEST_F(MergeAccesses, AStencilReadsOnlyWhatItAskedFor) {
  ArrayRef source = buffer("source", dense({24, 2}), UInt(16)), blurred = buffer("blurred", dense({16}), UInt(16));
  Expr x = thread * 8 + i;
  auto row = [&](int y) { return load(source, {x, y}) + load(source, {x + 1, y}) + load(source, {x + 2, y}); };
  merge(unrolled(i, 8, Store{load(blurred, {x}), row(0) + row(1)}));
  EXPECT_THAT(loads_of(source), testing::UnorderedElementsAre(16, 16, 4, 4));
  EXPECT_EQ(stores_to(blurred), Widths{16});
  expect_same_results();
}

TEST_F(MergeAccesses, WidthFollowsAlignment) {
  merge(unrolled(i, 8, Store{load(out, {thread * 8 + i}), load(in, {thread * 8 + i + 1})}));
  EXPECT_EQ(loads_of(in), (Widths{4, 8, 16, 4}));
  expect_same_results();
  merge(unrolled(i, 4, Store{load(out, {thread * 6 + i}), load(in, {n + i})}));
  EXPECT_EQ(loads_of(in), Widths(4, 4));
  EXPECT_EQ(stores_to(out), (Widths{8, 8}));
}

TEST_F(MergeAccesses, UpdatesInPlaceMergeButAScanDoesNot) {
  Expr element = load(out, {thread * 8 + i});
  merge(unrolled(i, 4, Store{element, element + i}));
  EXPECT_EQ(loads_of(out), Widths{16});
  EXPECT_EQ(stores_to(out), Widths{16});
  expect_same_results();
  merge(unrolled(i, 4, Store{load(out, {thread * 8 + i + 1}), element + 1}));
  expect_same_results();
}

TEST_F(MergeAccesses, ReachesAcrossEachCopysOwnRegistersAndLets) {
  for (MemoryType memory : {MemoryType::Register, MemoryType::Stack}) {
    ArrayRef sum = temporary("sum", memory);
    Expr total = load(sum, {}), value = variable("value");
    Stmt body = block({Store{total, value}, For{j, n, LoopKind::Serial, Store{total, total + value}},
                       Store{load(out, {thread * 4 + i}), total}});
    merge(unrolled(i, 4, Let{value, load(in, {thread * 4 + i}), Allocate{sum, dense({}), body}}));
    EXPECT_EQ(loads_of(in), Widths{16});
    EXPECT_EQ(stores_to(out), Widths{16});
    expect_same_results({{n, 2}});
  }
}

TEST_F(MergeAccesses, NothingCrossesSynchronization) {
  for (const Stmt &between : {Stmt(Barrier{}), Stmt(Wait{})}) {
    merge(block({copy(0), copy(1), between, copy(2), copy(3)}));
    EXPECT_EQ(loads_of(in), (Widths{8, 8}));
    EXPECT_EQ(stores_to(out), (Widths{8, 8}));
  }
  merge(block({copy(0), copy(1), AsyncCopy{address(in, {0}), address(out, {0}), 16, 16}, copy(2), copy(3)}));
  EXPECT_EQ(loads_of(in), (Widths{8, 8}));
  EXPECT_EQ(stores_to(out), (Widths{8, 8}));
}

TEST_F(MergeAccesses, NothingLeavesABranchOrChangesItsPredicate) {
  merge(block({copy(0), If{n > 0, block({copy(1), copy(2), copy(3)})}}));
  EXPECT_EQ(loads_of(in), (Widths{4, 4, 8}));
  merge(Store{load(out, {thread}), load(in, {0}) + make_node(Op::Branch, Int(32), {n > 0, load(in, {1}), 0})});
  EXPECT_EQ(loads_of(in), (Widths{4, 4}));
  merge(unrolled(i, 4, Store{load(out, {thread * 4 + i}), load(in, {i}, n > i / 2)}));
  EXPECT_EQ(loads_of(in), (Widths{8, 8}));
  expect_same_results({{n, 1}});
}

TEST_F(MergeAccesses, LeavesAtomicsAlone) {
  merge(unrolled(i, 4, Store{load(out, {i}), load(out, {i}) + 1, true}));
  EXPECT_EQ(stores_to(out), Widths(4, 4));
  EXPECT_EQ(loads_of(out), Widths(4, 4));
}

TEST_F(MergeAccesses, RandomReadsAndWritesKeepTheirOrder) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  auto element = [&] {
    Expr base = random() % 8 == 0 ? n * 4 : Expr(0);
    return load(random() % 4 == 0 ? in : out, {base + static_cast<int>(random() % 6)},
                random() % 10 == 0 ? n > 0 : Expr());
  };
  for (int trial = 0; trial < 200; trial++) {
    std::vector<Stmt> stmts;
    for (int step = 0; step < 10; step++) {
      Expr target = element();
      Stmt store = Store{target, random() % 2 == 0 ? element() + step : Expr(step)};
      stmts.push_back(random() % 12 == 0 ? Stmt(If{n < 1, store}) : store);
    }
    merge(block(stmts));
    expect_same_results({{n, trial % 2}});
  }
}

} // namespace
} // namespace sylvite::ir
