#include "lower/loops/partition_loops.h"

#include <random>

#include "lower/pass_test.h"

namespace sylvite::ir {
namespace {

class PartitionLoops : public PassTest {
protected:
  void partition(const Stmt &s) {
    apply({partition_loops}, s);
    EXPECT_FALSE(has_op(module.body, Op::Likely));
  }

  /// A cross of taps, with both coordinates clamped.
  Stmt stencil(const Expr &column, const Expr &row) {
    auto tap = [&](int dx, int dy) {
      return load(in, {clamp(likely(column + dx), 0, width - 1), clamp(likely(row + dy), 0, height - 1)});
    };
    return Store{load(out, {column, row}), tap(-1, 0) + tap(1, 0) * 2 + tap(0, -1) * 3 + tap(0, 1) * 4};
  }

  /// How many stores ran with no clamp or select in them.
  int plain_stores(int columns, int rows) {
    expect_same_results({{width, columns}, {height, rows}});
    return static_cast<int>(run(printing_plain_stores(module.body), {{width, columns}, {height, rows}}).printed.size());
  }

  static Stmt printing_plain_stores(const Stmt &s) {
    if (s.kind() != StmtKind::Store) {
      return map_children(s, [](const Stmt &child) { return printing_plain_stores(child); });
    }
    bool is_plain = !has_op(s, Op::Min) && !has_op(s, Op::Max) && !has_op(s, Op::Select);
    return is_plain ? Stmt(Evaluate{make_node(Op::Print, Int(32), {0, 0}, 1)}) : Stmt();
  }

  size_t copies() const { return all<Store>(module.body).size(); }
  static Stmt serial(const Expr &variable, const Expr &extent, const Stmt &body) {
    return For{variable, extent, LoopKind::Serial, body};
  }

  Expr width = parameter("width"), height = parameter("height");
  Expr x = variable("x"), y = variable("y"), xi = variable("xi"), yi = variable("yi"), lane = variable("lane");
  ArrayRef in = buffer("in", dense({width, height})), out = buffer("out", dense({width, height}));
};

TEST_F(PartitionLoops, BothEdgesShareOneGeneralCopy) {
  partition(serial(y, height, serial(x, width, stencil(x, y))));
  EXPECT_EQ(copies(), 2U);
  EXPECT_EQ(plain_stores(9, 5), 7 * 3);
  for (int columns : {0, 1, 2}) {
    EXPECT_EQ(plain_stores(columns, 3), 0);
  }
}

TEST_F(PartitionLoops, ParallelRowsThatSpanTheImageHaveAPlainInterior) {
  Expr column = x * 4 + lane;
  Stmt vector = For{lane, 4, LoopKind::Vectorized, If{likely(column < width), stencil(column, y)}};
  partition(For{y, height, LoopKind::Parallel, serial(x, ceil_div(width, 4), vector)});
  EXPECT_EQ(copies(), 2U);
  EXPECT_EQ(all<If>(all<For>(module.body).back().body).size(), 0U) << module.body;
  EXPECT_EQ(plain_stores(18, 4), 12 * 2);
  EXPECT_EQ(plain_stores(16, 4), 8 * 2);
}

TEST_F(PartitionLoops, ATileAsWideAsTheImageHasAPlainInterior) {
  Expr left = variable("left");
  Stmt vector = For{lane, 2, LoopKind::Vectorized, stencil(left + xi * 2 + lane, y * 6 + yi)};
  Stmt tile = Let{left, min(likely(x * 16), width - 16), serial(yi, 6, serial(xi, 8, vector))};
  partition(serial(y, height / 6, serial(x, ceil_div(width, 16), tile)));
  EXPECT_LE(copies(), 3U);
  EXPECT_EQ(plain_stores(16, 6), 12 * 4);
  EXPECT_GE(plain_stores(37, 18), 33 * 16);
}

TEST_F(PartitionLoops, CopiesDoNotGrowWithDepth) {
  std::vector<Expr> loops;
  Expr value = 0;
  for (int depth = 0; depth < 8; depth++) {
    loops.push_back(variable("loop"));
    value = value + load(in, {clamp(likely(loops.back() - 1), 0, width - 1), 0});
  }
  Stmt nest = Store{load(out, {0, 0}), value};
  for (const Expr &loop : loops) {
    nest = serial(loop, height, nest);
  }
  partition(nest);
  EXPECT_EQ(copies(), 2U);
  expect_same_results({{width, 3}, {height, 2}});
}

TEST_F(PartitionLoops, SolvesThroughDivisionAndNegation) {
  partition(serial(x, width, Store{load(out, {x, 0}), load(in, {clamp(likely((x - 4) / 3), 0, height - 1), 0})}));
  EXPECT_EQ(all<For>(module.body).size(), 3U) << module.body;
  EXPECT_EQ(plain_stores(20, 3), 9);
  partition(serial(x, width, Store{load(out, {x, 0}), load(in, {clamp(likely(21 - x * 2), 0, width - 1), 0})}));
  EXPECT_EQ(plain_stores(15, 1), 7);
}

TEST_F(PartitionLoops, FollowsTheMarkedSideOfASelect) {
  Expr inside = load(in, {clamp(likely(x - 2), 0, height - 1), 0});
  for (const Expr &value :
       {select(x < 2 || x - 2 >= height, 7, likely(inside)), select(likely(x >= 2 && x - 2 < height), inside, 7),
        select(equal(x, 0), 7, likely(inside))}) {
    partition(serial(x, width, Store{load(out, {x, 0}), value}));
    EXPECT_EQ(plain_stores(10, 5), 5);
  }
}

TEST_F(PartitionLoops, KeepsTheEffectsOfTheSideNotTaken) {
  Expr print = make_node(Op::Print, Int(32), {x, x}, 1);
  partition(serial(x, width, Store{load(out, {x, 0}), select(likely(x < height), 1, print)}));
  EXPECT_EQ(expect_same_results({{width, 5}, {height, 3}}).printed.size(), 5U);
}

TEST_F(PartitionLoops, BranchesWhereItCannotSplitTheRange) {
  partition(For{x, width, LoopKind::Parallel, stencil(x, 1)});
  EXPECT_EQ(plain_stores(9, 3), 7);
  partition(serial(x, width * height, stencil(x % width, x / width)));
  EXPECT_EQ(all<For>(module.body).size(), 1U);
  EXPECT_EQ(plain_stores(6, 4), 4 * 2);
}

TEST_F(PartitionLoops, LeavesMarksThatDependOnData) {
  Expr index = variable("index");
  Stmt lookup = Store{load(out, {x, 0}), load(in, {min(likely(index), width - 1), 0})};
  partition(serial(x, width, Let{index, load(in, {x, 0}), lookup}));
  EXPECT_EQ(copies(), 1U);
  expect_same_results({{width, 50}, {height, 1}});
}

TEST_F(PartitionLoops, HonoursNeverAndAlways) {
  partition(For{x, width, LoopKind::Serial, stencil(x, 1), Partition::Never});
  EXPECT_EQ(copies(), 1U);
  Stmt row = If{likely(y < height), serial(x, width, Store{load(out, {x, y}), x})};
  partition(serial(y, width, row));
  EXPECT_EQ(copies(), 1U);
  partition(For{y, width, LoopKind::Serial, row, Partition::Always});
  EXPECT_EQ(copies(), 2U);
  expect_same_results({{width, 5}, {height, 3}});
}

TEST_F(PartitionLoops, RandomMarksNeverChangeTheAnswer) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  auto number = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  auto index = [&] {
    Expr e = number(-4, 4);
    for (const Expr &term : {x, x, xi, y, width}) {
      e = number(0, 1) == 0 ? e + term * number(-2, 3) : e;
    }
    std::array shapes{e, e, e / 3, e % 5, min(e, width), max(e, x)};
    return shapes.at(number(0, 5));
  };
  auto marked = [&] {
    Expr a = index();
    Expr b = number(0, 1) == 0 ? index() : width;
    std::array shapes{min(likely(a), b),
                      clamp(likely(a), -3, b),
                      select(likely(a < b || a > 7), a, 5),
                      select(equal(a, b), 5, likely(a)),
                      select(!(a <= b), likely(a), b),
                      max(likely(a) + 1, min(likely(b), y))};
    return shapes.at(number(0, 5));
  };
  ArrayRef results = buffer("results", dense({3, 7, 2}));
  Expr shifted = variable("shifted");
  for (int trial = 0; trial < 150; trial++) {
    Stmt body = Store{load(results, {xi, x, y}), clamp(likely(shifted + xi), -20, 20) * 64 + marked()};
    body = Let{shifted, marked(), number(0, 2) == 0 ? Stmt(If{likely(index() < width * 3), body}) : body};
    body = For{xi, 3, LoopKind::Unrolled, body};
    partition(serial(y, 2, number(0, 3) == 0 ? kernel({x, height}, {lane, 1}, body) : serial(x, height, body)));
    expect_same_results({{width, number(0, 9)}, {height, number(0, 7)}});
  }
}

TEST_F(PartitionLoops, AKernelBranchesUniformlyAndNeverAroundABarrier) {
  ArrayRef tile = temporary("tile", MemoryType::GPUShared);
  Expr column = x * 8 + xi;
  auto stage = [&](int row) { return Store{load(tile, {xi, row}), load(in, {column, y}, likely(column < width))}; };
  Stmt unmarked = serial(yi, 2, Store{load(tile, {xi, yi}), load(tile, {xi, yi}) * 3});
  Stmt finish = If{likely(column < width), Store{load(out, {column, y}), load(tile, {xi, 1})}};
  Stmt step = block({stage(0), stage(1), Commit{}, Wait{}, Barrier{}, unmarked, Barrier{}, finish});
  partition(kernel({x, ceil_div(width, 8)}, {xi, 8}, Allocate{tile, dense({8, 2}), serial(y, height, step)}));

  EXPECT_EQ(all<Barrier>(module.body).size(), 2U);
  EXPECT_EQ(copies(), 2 + 2 + 1 + 1U);
  std::vector<If> branches = all<If>(module.body);
  ASSERT_EQ(branches.size(), 2U);
  EXPECT_FALSE(uses_variable(branches[0].condition, xi));
  EXPECT_FALSE(has_op(branches[0].then_case, Op::Less));
  expect_same_results({{width, 19}, {height, 2}});
}

TEST_F(PartitionLoops, AThreadGuardStaysWhileTheBlocksGuardGoes) {
  Expr thread = xi + yi * 4;
  Expr column = x * 6 + thread;
  Stmt guarded = If{likely(thread < 6), If{likely(column < width), stencil(column, 1)}};
  partition(kernel({x, ceil_div(width, 6)}, {xi, 4}, For{yi, 2, LoopKind::Unrolled, guarded}));
  EXPECT_EQ(copies(), 2U);
  EXPECT_EQ(plain_stores(26, 3), 12);
}

TEST_F(PartitionLoops, ASmallerStageIsRelaxedOverItsOwnThreads) {
  Stmt stage = If{xi < 4, stencil(x * 4 + xi, 1)};
  partition(kernel({x, width / 4}, {xi, 32}, block({stage, stage})));
  EXPECT_EQ(plain_stores(16, 3), 2 * 8);
}

TEST_F(PartitionLoops, InteriorCopiesReadAllOfTheirBytes) {
  ArrayRef tile = temporary("tile", MemoryType::GPUSharedAsync);
  Expr column = x * 32 + xi * 4;
  Stmt copy = AsyncCopy{address(tile, {xi * 4}), address(in, {column, 0}), 16, select(likely(column < width), 16, 0)};
  partition(kernel({x, ceil_div(width, 32)}, {xi, 8}, Allocate{tile, dense({32}), block({copy, Commit{}})}));
  std::vector<AsyncCopy> versions = all<AsyncCopy>(module.body);
  ASSERT_EQ(versions.size(), 2U);
  EXPECT_TRUE(is_constant(versions[0].source_bytes, 16));
}

} // namespace
} // namespace sylvite::ir
