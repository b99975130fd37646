#include "lower/nest/mark_data.h"

#include "arith/data.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/call_graph.h"

namespace sylvite::ir {
namespace {

void mark_stage(Stage &stage, DataMarker &marker) {
  for (Expr &value : stage.values) {
    value = marker.mark(value);
  }
  for (const Expr &condition : conjuncts(std::exchange(stage.predicate, boolean(true)))) {
    stage.predicate = stage.predicate && (condition->reads_memory ? marker.mark(condition) : condition);
  }
  if (stage.online.support.defined()) {
    stage.online.support = marker.mark(stage.online.support);
  }
  for (Specialization &specialization : stage.specializations) {
    mark_stage(specialization.stage, marker);
  }
}

/// A specialization decides a select only if it finds its own words there.
void keep_conditions(const Stage &stage, DataMarker &marker) {
  for (const Specialization &specialization : stage.specializations) {
    visit(specialization.condition, [&](const Expr &part) {
      marker.keep(part);
      return part.op() == Op::And || part.op() == Op::Or || part.op() == Op::Not;
    });
    keep_conditions(specialization.stage, marker);
  }
}

} // namespace

void mark_data(Module &module) {
  DataMarker marker;
  for (const ScalarArgument &scalar : module.program.scalars) {
    marker.add_parameter(scalar.variable, {scalar.min, scalar.max});
  }
  for (const Function &function : module.program.functions) {
    for (const Stage &stage : function.stages) {
      keep_conditions(stage, marker);
    }
  }
  for (Function &function : module.program.functions) {
    for (size_t stage = 0; stage < function.stages.size() && !function.is_extern && !is_inlined(function); stage++) {
      mark_stage(function.stages[stage], marker);
    }
  }
}

} // namespace sylvite::ir
