#include "lower/nest/call_graph.h"

#include "ir/traverse.h"

namespace sylvite::ir {

void for_each_definition_expr(const Stage &stage, Callback<void(const Expr &)> on_expr) {
  for (const std::vector<Expr> *exprs : {&stage.args, &stage.values}) {
    for (const Expr &e : *exprs) {
      on_expr(e);
    }
  }
  on_expr(stage.predicate);
  for (const Specialization &specialization : stage.specializations) {
    if (!specialization.failure) {
      for_each_definition_expr(specialization.stage, on_expr);
    }
  }
}

void map_definition(Stage &stage, Callback<Expr(const Expr &)> on_expr) {
  for (std::vector<Expr> *exprs : {&stage.args, &stage.values}) {
    for (Expr &e : *exprs) {
      e = on_expr(e);
    }
  }
  stage.predicate = on_expr(stage.predicate);
  for (Specialization &specialization : stage.specializations) {
    if (!specialization.failure) {
      map_definition(specialization.stage, on_expr);
    }
  }
}

std::string stage_name(const Function &function, int stage) {
  return stage == 0 ? function.name : concat(function.name, ".update(", stage - 1, ")");
}

bool is_inlined(const Function &function) {
  return function.schedule.compute.kind == Level::Kind::Inlined && function.stages.size() == 1;
}

CallGraph::CallGraph(const Program &program) {
  for (const Function &function : program.functions) {
    int index = 0;
    for (const ArrayRef &array : function.arrays) {
      elements_[array->id] = {static_cast<int>(reads_.size()), index++};
    }
    auto &stages = reads_.emplace_back();
    for (const Stage &stage : function.stages) {
      std::vector<Read> &reads = stages.emplace_back();
      ExprSet seen;
      for_each_definition_expr(stage, [&](const Expr &e) {
        for (const Expr &load : find_all(e, Op::Load)) {
          if (int producer = element_of(load).function; producer >= 0 && seen.insert(load).second) {
            reads.push_back({load, producer});
          }
        }
      });
    }
  }
}

Element CallGraph::element_of(const Expr &load) const {
  auto found = elements_.find(load->entity->id);
  return found == elements_.end() ? Element{} : found->second;
}

} // namespace sylvite::ir
