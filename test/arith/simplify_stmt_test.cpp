#include "arith/simplify_stmt.h"

#include "arith/fixture.h"

namespace sylvite::ir {
namespace {

class SimplifyStmt : public ArithTest {
protected:
  Stmt store(const Expr &index, const Expr &value, const Expr &predicate = {}) {
    return Store{load(out, {index}, predicate), value};
  }
  static Stmt serial(const Expr &variable, const Expr &extent, const Stmt &body) {
    return For{variable, extent, LoopKind::Serial, body};
  }
  static void expect_simplifies(const Stmt &before, const Stmt &after) {
    EXPECT_EQ(concat(ir::simplify(before)), concat(after));
  }

  ArrayRef out = symbols.array("out", Int(32), Array::Role::Output, MemoryType::Heap);
};

TEST_F(SimplifyStmt, RemovesBranchesThatAreNeverTaken) {
  expect_simplifies(serial(x, n, If{likely(x < n), store(min(x, n - 1), 1), store(x, 2)}), serial(x, n, store(x, 1)));
  expect_simplifies(If{likely(x < n), store(min(x, n), 1), store(max(x, n), 2)},
                    If{likely(x < n), store(x, 1), store(x, 2)});
}

TEST_F(SimplifyStmt, RemovesShortLoopsButNotThoseOfAGPU) {
  expect_simplifies(serial(x, 1, store(x + y, 1)), store(y, 1));
  expect_simplifies(serial(x, 0, store(x, 1)), {});
  expect_simplifies(serial(x, min(n, 1), store(x, 1)), If{1 <= min(n, 1), store(0, 1)});
  expect_simplifies(For{x, 1, LoopKind::GPUThread, store(x, 1)}, For{x, 1, LoopKind::GPUThread, store(0, 1)});
}

TEST_F(SimplifyStmt, AFalsePredicateRemovesAStore) {
  expect_simplifies(serial(x, n, store(x, 1, n <= x)), {});
  Expr printed = make_node(Op::Print, Int(32), {x, x}, 1);
  expect_simplifies(store(x, printed, n < n), Evaluate{printed});
}

TEST_F(SimplifyStmt, InlinesOnlyTrivialLets) {
  expect_simplifies(Let{a, n + 1, Let{b, a * m, store(a, 0)}}, store(n + 1, 0));
  Stmt swap = Let{a, load(out, {0}), block({store(0, 1), store(1, a)})};
  expect_simplifies(swap, swap);
}

TEST_F(SimplifyStmt, EachBindingOfAVariableIsJudgedByItself) {
  Stmt used = Let{a, m * n, store(a * 2, 0)};
  expect_simplifies(block({used, Let{a, m * n, store(1, 0)}, used}), block({used, store(1, 0), used}));
}

TEST_F(SimplifyStmt, RemovesUnusedAllocations) {
  Layout layout{{{n * m, 1}}};
  expect_simplifies(Let{a, s * w, Allocate{out, {{{a, 1}}}, If{x < x, store(0, 0)}}}, {});
  expect_simplifies(Allocate{out, layout, store(0, 0)}, Allocate{out, {{{m * n, 1}}}, store(0, 0)});
}

TEST_F(SimplifyStmt, AnAssertHoldsAfterItself) {
  Stmt check = Assert{equal(s, 1), -8, {s}};
  expect_simplifies(block({store(s, 0), check, check, store(x * s, 0)}), block({store(s, 0), check, store(x, 0)}));
}

TEST_F(SimplifyStmt, FactsAboutMemoryDoNotOutliveAWrite) {
  Expr is_small = load(out, {0}) < n;
  Stmt nested = If{is_small, block({store(0, n), If{is_small, store(1, 1)}})};
  expect_simplifies(nested, nested);
}

TEST_F(SimplifyStmt, AKernelKnowsItsExtentsButItsChecksDoNot) {
  Launch launch;
  launch.blocks = {{{a, n}, {b, 1}, {c, 1}}};
  launch.threads = {{{x, 32}, {y, 1}, {t, 1}}};
  launch.checks = Assert{1 <= n, -1, {}};
  Launch expected = launch;
  launch.body = If{x < 32 && a < n, store(x + y, 0)};
  expected.body = store(x, 0);
  expect_simplifies(launch, expected);
}

} // namespace
} // namespace sylvite::ir
