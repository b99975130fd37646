// An Analyzer and some variables, for the tests of the arithmetic.
#pragma once

#include <gtest/gtest.h>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

class ArithTest : public testing::Test {
protected:
  ~ArithTest() override {
    while (!scopes.empty()) {
      scopes.pop_back();
    }
  }

  /// The rest of the test runs inside this loop.
  void loop(const Expr &variable, const Expr &extent) {
    scopes.push_back(analyzer.enter(For{variable, extent, LoopKind::Serial, {}}));
  }
  void assume(const Expr &condition) { scopes.push_back(analyzer.assume(condition)); }
  void define(const Expr &variable, const Expr &value) { scopes.push_back(analyzer.define(variable, value)); }

  Expr simplify(const Expr &e) { return analyzer.simplify(e); }
  bool proves(const Expr &condition) { return analyzer.can_prove(condition); }
  ArrayRef input(Type type) { return symbols.array("input", type, Array::Role::Input, MemoryType::Heap); }

  Symbols symbols;
  Expr m = symbols.variable("m"), n = symbols.variable("n"), s = symbols.variable("s"), w = symbols.variable("w");
  Expr a = symbols.variable("a"), b = symbols.variable("b"), c = symbols.variable("c"), t = symbols.variable("t");
  Expr y = symbols.variable("y"), x = symbols.variable("x");
  Analyzer analyzer;
  std::vector<Analyzer::Scope> scopes;
};

inline Expr f32(double value) {
  return float_constant(Float(32), value);
}

} // namespace sylvite::ir
