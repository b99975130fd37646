// Programs on which anything worse than near-linear work would not finish.
#include "arith/fixture.h"
#include "arith/linear.h"
#include "arith/simplify_stmt.h"

namespace sylvite::ir {
namespace {

class Scale : public ArithTest {
protected:
  /// Applies `step` again and again to x, and asks every question about the result.
  template <class Step>
  Expr analyze_chain(int length, const Step &step) {
    Expr result;
    run_on_large_stack([&] {
      Expr e = x;
      for (int i = 0; i < length; i++) {
        e = step(e, i);
      }
      loop(x, n);
      result = simplify(e);
      analyzer.range(e);
      analyzer.alignment(e);
      analyzer.bounds(e, {{x, {0, m}}});
      EXPECT_LE(size_of(result), 40 * length);
    });
    return result;
  }

  static int size_of(const Expr &e) {
    int nodes = 0;
    visit(e, [&](const Expr &) { return ++nodes > 0; });
    return nodes;
  }

  ArrayRef image = input(Int(32));
};

TEST_F(Scale, ASumOfManyLoads) {
  Expr sum = analyze_chain(20000, [&](const Expr &e, int i) { return e + load(image, {x + i}); });
  EXPECT_EQ(linear_form(sum).terms.size(), 20001U);
}

TEST_F(Scale, ASumOfManyVariables) {
  Expr sum = analyze_chain(20000, [&](const Expr &e, int) { return symbols.variable("v") - e; });
  EXPECT_EQ(linear_form(sum).terms.size(), 20001U);
}

TEST_F(Scale, ADeepChain) {
  EXPECT_EQ(analyze_chain(100000, [](const Expr &e, int) { return e + 1; }), x + 100000);
}

TEST_F(Scale, CoefficientsThatOverflowStayUnfolded) {
  EXPECT_TRUE(uses_variable(analyze_chain(1000, [](const Expr &e, int) { return e + e + 1; }), x));
}

TEST_F(Scale, StepsThatUseTheLastTwice) {
  EXPECT_TRUE(uses_variable(analyze_chain(1000, [](const Expr &e, int) { return e / 3 + e % 5 + e; }), x));
}

TEST_F(Scale, ProductsThatUseTheLastTwice) {
  EXPECT_TRUE(uses_variable(analyze_chain(1000, [&](const Expr &e, int) { return (e + 1) * e + y; }), x));
}

TEST_F(Scale, SelectsThatUseTheLastThrice) {
  auto step = [&](const Expr &e, int i) { return select(e < y + i, min(e + 1, w), e / 2); };
  EXPECT_TRUE(uses_variable(analyze_chain(1000, step), x));
}

TEST_F(Scale, AChainOfMins) {
  Expr least = analyze_chain(10000, [&](const Expr &e, int) { return min(e, symbols.variable("v")); });
  EXPECT_EQ(find_all(least, Op::Variable).size(), 10001U);
}

TEST_F(Scale, ClampsThatUseTheLastTwice) {
  auto step = [&](const Expr &e, int i) { return max(min(e + 1, w + i), e / 2 - y); };
  EXPECT_TRUE(uses_variable(analyze_chain(1000, step), x));
}

TEST_F(Scale, ManyUnrolledStatements) {
  std::vector<Stmt> stores;
  stores.reserve(50000);
  for (int i = 0; i < 50000; i++) {
    stores.emplace_back(Store{load(image, {(y + i / 100) * s + x + i % 100}, x + i % 100 < 500), i});
  }
  Stmt simple = ir::simplify(For{x, 8, LoopKind::Serial, block(stores)});
  const std::vector<Stmt> &body = simple.as<For>()->body.as<Block>()->stmts;
  ASSERT_EQ(body.size(), stores.size());
  EXPECT_EQ(body.back().as<Store>()->target, load(image, {s * 499 + s * y + x + 99}));
}

TEST_F(Scale, ManyNestedLets) {
  run_on_large_stack([&] {
    Expr inner = symbols.variable("v");
    Stmt nest = Store{load(image, {inner}), 0};
    for (int i = 0; i < 5000; i++) {
      Expr outer = symbols.variable("v");
      nest = Let{std::exchange(inner, outer), clamp(outer + 1, m, n), Let{symbols.variable("unused"), outer * s, nest}};
    }
    int lets = 0;
    visit(ir::simplify(nest), [&](const Stmt &stmt) { return stmt.as<Let>() && ++lets > 0; });
    EXPECT_EQ(lets, 5000);
  });
}

} // namespace
} // namespace sylvite::ir
