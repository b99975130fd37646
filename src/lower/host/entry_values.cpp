#include "lower/host/entry_values.h"

#include "ir/build.h"
#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {

Expr with_entry_values(Program &program, const Expr &e) {
  ExprSet arguments = e->reads_memory ? argument_variables(program) : ExprSet();
  return rewrite(e, Op::Load, [&](const Expr &read) {
    auto is_fixed = [&](const Expr &index) {
      return !index->reads_memory && !index->has_effects &&
             std::ranges::all_of(find_all(index, Op::Variable), [&](const Expr &v) { return arguments.contains(v); });
    };
    if (read.array()->role != Array::Role::Input || !std::ranges::all_of(read->operands, is_fixed)) {
      return read;
    }
    const auto buffer = std::ranges::find(program.buffers, read.array(), &BufferArgument::array);
    std::vector<Expr> operands{static_cast<int>(buffer - program.buffers.begin())};
    std::ranges::transform(indices_of(read), std::back_inserter(operands), without_hints);
    const Expr source = intrinsic(Intrinsic::EntryValue, read.type(), std::move(operands));
    if (const auto known = std::ranges::find(program.scalars, source, &ScalarArgument::source);
        known != program.scalars.end()) {
      return known->variable;
    }
    const Expr variable = program.symbols.variable(read->entity->name + ".value", read.type());
    program.scalars.push_back({variable, {}, {}, source});
    arguments.insert(variable);
    return variable;
  });
}

void load_reduction_bounds(Module &module) {
  auto load_bounds = [&](const auto &self, Stage &stage) -> void {
    for (ReductionVariable &r : stage.reduction) {
      r = {r.variable, with_entry_values(module.program, r.min), with_entry_values(module.program, r.extent)};
    }
    std::ranges::for_each(stage.specializations, [&](Specialization &special) { self(self, special.stage); });
  };
  for (Function &function : module.program.functions) {
    std::ranges::for_each(function.stages, [&](Stage &stage) { load_bounds(load_bounds, stage); });
  }
}

Stmt touch_entry_values(const Program &program) {
  std::vector<Stmt> touches;
  for (const ScalarArgument &scalar : program.scalars) {
    if (scalar.source.defined() && intrinsic_of(scalar.source) == Intrinsic::EntryValue) {
      const std::vector<Expr> &operands = scalar.source->operands;
      touches.emplace_back(
          Evaluate{address(program.buffers[operands[0]->payload].array, {operands.begin() + 1, operands.end()})});
    }
  }
  return block(std::move(touches));
}

} // namespace sylvite::ir
