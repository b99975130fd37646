#include "lower/host/require_positive_factors.h"

#include "ir/build.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {

namespace {

void require_positive(Program &program, const Expr &value, const Expr &is_used, const std::string &what) {
  if (value.defined() && as_int(value).value_or(0) < 1) {
    program.requirements.push_back({is_true(is_used) ? value > 0 : !is_used || value > 0,
                                    {string_constant(what + " must be positive, but is "), value}});
  }
}

/// A specialization's factors matter only to the calls that take it.
void require_for_stage(Program &program, const std::string &name, const Stage &stage, Expr is_used) {
  for (const Specialization &specialization : stage.specializations) {
    if (!specialization.failure) {
      require_for_stage(program, name, specialization.stage, is_used && specialization.condition);
    }
    is_used = is_used && !specialization.condition;
  }
  for (const Split &split : stage.schedule.splits) {
    if (split.kind == Split::Kind::Split) {
      require_positive(program, split.factor, is_used, concat("The factor by which ", name, " splits ", split.whole));
    }
  }
}

} // namespace

void require_positive_factors(Module &module) {
  Program &program = module.program;
  for (const Function &function : program.functions) {
    if (is_inlined(function)) {
      continue;
    }
    for (int stage = 0; stage < std::ssize(function.stages); stage++) {
      require_for_stage(program, stage_name(function, stage), function.stages[stage], boolean(true));
    }
    for (size_t d = 0; d < function.schedule.dimensions.size(); d++) {
      const DimensionSchedule &asked = function.schedule.dimensions[d];
      std::string where = concat(function.name, " in ", function.variables[d]);
      require_positive(program, asked.modulus, boolean(true), "The alignment of the bounds of " + where);
      require_positive(program, asked.storage_alignment, boolean(true), "The storage alignment of " + where);
    }
  }
}

} // namespace sylvite::ir
