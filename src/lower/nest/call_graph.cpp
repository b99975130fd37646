#include "lower/nest/call_graph.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

void for_each_definition_expr(const Stage &stage, Callback<void(const Expr &)> on_expr) {
  for (const std::vector<Expr> *exprs : {&stage.args, &stage.values}) {
    for (const Expr &e : *exprs) {
      on_expr(e);
    }
  }
  for (const Expr &e : {stage.predicate, stage.online.repair, stage.online.finish, stage.online.support}) {
    if (e.defined()) {
      on_expr(e);
    }
  }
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
  for (Expr *e : {&stage.predicate, &stage.online.repair, &stage.online.finish, &stage.online.support}) {
    *e = e->defined() ? on_expr(*e) : *e;
  }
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
  return function.schedule.compute.kind == Level::Kind::Inlined && function.stages.size() == 1 && function.leader < 0;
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
  add_reads_of_followers(program);
}

/// A leader computes its followers, and so covers their points. Whatever reads a follower needs the leader, then, at
/// any coordinate in the dimensions that the follower lacks.
void CallGraph::add_reads_of_followers(const Program &program) {
  const auto read_at = [&](int index, const Function &other, std::span<const Expr> point) {
    std::vector<Expr> indices;
    for (const Expr &variable : program.functions[index].variables) {
      const std::optional<size_t> d = dimension_named(other, variable);
      indices.push_back(d ? point[*d] : make_node(Op::Undefined, Int(32), {}));
    }
    return Read{load(program.functions[index].arrays[0], std::move(indices)), index};
  };
  for (int index = 0; index < std::ssize(program.functions); index++) {
    const Function &function = program.functions[index];
    for (std::vector<Read> &reads : reads_[index]) {
      for (const Read &read : std::vector(reads)) {
        if (const Function &source = program.functions[read.function]; source.leader >= 0 && source.leader < index) {
          reads.push_back(read_at(source.leader, source, indices_of(read.load)));
        }
      }
    }
    if (function.leader >= 0 && function.role != Following::Weights) {
      const Function &leader = program.functions[function.leader];
      reads_[function.leader][function.role == Following::Copy ? 0 : 1].push_back(
          read_at(index, leader, leader.variables));
    }
  }
}

std::optional<size_t> dimension_named(const Function &function, const Expr &variable) {
  const auto found = std::ranges::find(function.variables, variable->entity->name,
                                       [](const Expr &each) { return each->entity->name; });
  return found != function.variables.end() ? std::optional<size_t>(found - function.variables.begin()) : std::nullopt;
}

Element CallGraph::element_of(const Expr &load) const {
  auto found = elements_.find(load->entity->id);
  return found == elements_.end() ? Element{} : found->second;
}

} // namespace sylvite::ir
