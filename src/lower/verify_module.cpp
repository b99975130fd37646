#include "lower/verify_module.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "lang/program/func_arrays.h"

namespace sylvite::ir {

namespace {

/// Appends statements that bind and use what the stage does.
void describe_stage(const Function &function, const Stage &stage, std::vector<Stmt> &all) {
  const size_t elements = function.arrays.size();
  internal_check(stage.args.size() == function.variables.size() && (stage.values.size() + 1) % (elements + 1) == 0,
                 "ill-formed IR, a stage has the wrong number of coordinates or values: ", function.name);
  std::vector<Stmt> parts;
  for (const ReductionVariable &r : stage.reduction) {
    all.emplace_back(Evaluate{r.min});
  }
  for (size_t i = 0; i < stage.values.size(); i++) {
    const bool is_stored = i < elements && !function.is_extern;
    parts.push_back(is_stored ? Store{load(function.arrays[i], stage.args), stage.values[i]}
                              : Stmt(Evaluate{stage.values[i]}));
  }
  Stmt points = If{stage.predicate, block(std::move(parts))};
  for (const ReductionVariable &r : stage.reduction) {
    points = For{r.variable, r.extent, LoopKind::Serial, points};
  }
  for (const Expr &variable : function.variables) {
    points = Let{variable, 0, points};
  }
  all.push_back(points);
  for (const Specialization &special : stage.specializations) {
    all.emplace_back(If{special.condition, {}});
    if (!special.failure) {
      describe_stage(function, special.stage, all);
    }
  }
}

void verify_definitions(const Program &program, Bindings bindings) {
  std::vector<Stmt> all;
  for (const Function &function : program.functions) {
    for (const ArrayRef &array : function.arrays) {
      bindings.arrays[array->id] = function.variables.size();
    }
    for (const Stage &stage : function.stages) {
      describe_stage(function, stage, all);
    }
  }
  verify(block(std::move(all)), std::move(bindings));
}

} // namespace

void verify(const Module &module) {
  Bindings arguments;
  for (const ScalarArgument &scalar : module.program.scalars) {
    arguments.variables.insert(scalar.variable);
  }
  for (const BufferArgument &buffer : module.program.buffers) {
    arguments.arrays[buffer.array->id] = buffer.shape.size();
    for (const BufferArgument::Dimension &passed : buffer.passed) {
      arguments.variables.insert({passed.min, passed.extent, passed.stride});
    }
  }
  if (module.touched.size() != module.program.buffers.size()) {
    if (!module.body.defined()) {
      verify_definitions(module.program, arguments);
    }
    visit(module.body, [&](const Stmt &s) {
      if (const auto *allocate = s.as<Allocate>(); allocate != nullptr && function_of(*allocate->array) >= 0) {
        arguments.unsized[allocate->array->id] =
            module.program.functions[function_of(*allocate->array)].variables.size();
      }
      return true;
    });
  }

  std::vector<Stmt> call{module.entry.checks, Evaluate{module.entry.has_work}, module.body};
  for (const BufferInterface &buffer : module.entry.buffers) {
    arguments.variables.insert({buffer.is_query, buffer.host_pointer});
    for (const BufferArgument::Dimension &proposed : buffer.proposed) {
      call.insert(call.end(), {Evaluate{proposed.min}, Evaluate{proposed.extent}, Evaluate{proposed.stride}});
    }
  }
  verify(block(std::move(call)), std::move(arguments));
}

} // namespace sylvite::ir
