// A fixture for testing one pass on hand-built IR.
#pragma once

#include <gmock/gmock.h>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/interpreter.h"
#include "lower/verify_module.h"
#include "sylvite/errors.h"

namespace sylvite::ir {

class PassTest : public testing::Test {
protected:
  using Values = std::vector<std::pair<Expr, int>>;

  Expr variable(const std::string &name) { return module.program.symbols.variable(name); }

  Expr parameter(const std::string &name) {
    module.program.scalars.push_back({variable(name), {}, {}});
    return module.program.scalars.back().variable;
  }

  static Layout dense(const std::vector<Expr> &extents, int alignment = 16) {
    Layout layout{{}, alignment};
    Expr stride = 1;
    for (const Expr &extent : extents) {
      layout.dimensions.push_back({extent, stride});
      stride = stride * extent;
    }
    return layout;
  }

  /// An argument whose elements start out all different.
  ArrayRef buffer(const std::string &name, const Layout &layout, Type type = Int(32)) {
    BufferArgument argument{
        module.program.symbols.array(name, type, Array::Role::Output, MemoryType::Global), {}, {}, layout.alignment};
    for (const Layout::Dimension &dimension : layout.dimensions) {
      argument.passed.push_back({variable("min"), variable("extent"), variable("stride")});
      argument.shape.push_back({0, dimension.extent, dimension.stride});
    }
    module.program.buffers.push_back(argument);
    return argument.array;
  }

  ArrayRef temporary(const std::string &name, MemoryType memory, Type type = Int(32)) {
    return module.program.symbols.array(name, type, Array::Role::Temporary, memory);
  }

  /// With one axis of blocks and one of threads.
  Stmt kernel(const Launch::Axis &blocks, const Launch::Axis &threads, const Stmt &body) {
    auto unused = [&] { return Launch::Axis{variable("unused"), 1}; };
    return Launch{"kernel", {blocks, unused(), unused()}, {threads, unused(), unused()}, body};
  }

  void apply(std::initializer_list<void (*)(Module &)> passes, const Stmt &s) {
    original = module.body = s;
    run_on_large_stack([&] {
      verify(module);
      for (auto pass : passes) {
        pass(module);
        verify(module);
      }
    });
  }

  /// The message of the CompileError that the pass throws.
  std::string refusal(void (*pass)(Module &), const Stmt &s) {
    try {
      apply({pass}, s);
    } catch (const CompileError &error) {
      return error.what();
    }
    return "no error";
  }

  Interpreter run(const Stmt &s, const Values &values = {}) {
    Interpreter interpreter;
    for (const auto &[parameter, value] : values) {
      interpreter.set(parameter, value);
    }
    int64_t seed = 0;
    for (const BufferArgument &argument : module.program.buffers) {
      interpreter.allocate(argument.array, layout_of(argument));
      for (std::optional<int64_t> &element : interpreter.elements(argument.array)) {
        element = (seed += 37) % (argument.array->type.bits() == 8 ? 127 : 1009);
      }
    }
    interpreter.scalar_ops.clear();
    interpreter.run(s);
    return interpreter;
  }

  /// Runs the statement from before the passes and the one from after them, and returns the second run.
  Interpreter expect_same_results(const Values &values = {}) {
    Interpreter before = run(original, values);
    Interpreter after = run(module.body, values);
    for (const BufferArgument &argument : module.program.buffers) {
      EXPECT_EQ(after.elements(argument.array), before.elements(argument.array)) << module.body;
    }
    EXPECT_EQ(after.printed, before.printed) << module.body;
    return after;
  }

  template <class Node>
  static std::vector<Node> all(const Stmt &s) {
    std::vector<Node> found;
    visit(s, [&](const Stmt &inner) {
      if (const auto *node = inner.as<Node>()) {
        found.push_back(*node);
      }
      return true;
    });
    return found;
  }

  static bool has_op(const Stmt &s, Op op) {
    bool found = false;
    for_each_expr(s, [&](const Expr &e) { found = found || contains_op(e, op); });
    return found;
  }

  Module module;
  Stmt original;
};

} // namespace sylvite::ir
