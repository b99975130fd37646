#include "lower/nest/call_graph.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/func_contents.h"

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

void for_each_version(const Stage &stage, Callback<void(const Stage &, const Expr &)> on_version) {
  Expr none_so_far = boolean(true);
  for (const Specialization &special : stage.specializations) {
    if (special.failure) {
      return;
    }
    for_each_version(special.stage, [&](const Stage &version, const Expr &runs) {
      on_version(version, none_so_far && special.condition && runs);
    });
    none_so_far = none_so_far && !special.condition;
  }
  on_version(stage, none_so_far);
}

void map_program(Program &program, Callback<Expr(const Expr &)> on_expr) {
  auto map = [&](auto &...exprs) { ((exprs = exprs.defined() ? on_expr(exprs) : exprs), ...); };
  auto map_stage = [&](const auto &self, Stage &stage) -> void {
    for_each_part(stage, map);
    std::ranges::for_each(stage.reduction, [&](ReductionVariable &r) { map(r.min, r.extent); });
    std::ranges::for_each(stage.schedule.splits, [&](Split &split) { map(split.factor); });
    std::ranges::for_each(stage.schedule.prefetches, [&](Prefetch &prefetch) { map(prefetch.offset); });
    for (Specialization &special : stage.specializations) {
      map(special.condition);
      self(self, special.stage);
    }
  };
  for (Function &function : program.functions) {
    std::ranges::for_each(function.stages, [&](Stage &stage) { map_stage(map_stage, stage); });
    map(function.schedule.eviction_key);
    for (DimensionSchedule &d : function.schedule.dimensions) {
      map(d.min, d.extent, d.modulus, d.remainder, d.storage_alignment, d.storage_extent, d.fold_factor);
    }
  }
  std::ranges::for_each(program.scalars, [&](ScalarArgument &scalar) { map(scalar.min, scalar.max); });
  for (BufferArgument &buffer : program.buffers) {
    std::ranges::for_each(buffer.shape, [&](BufferArgument::Dimension &d) { map(d.min, d.extent, d.stride); });
  }
  for (Requirement &requirement : program.requirements) {
    map(requirement.condition);
    std::ranges::for_each(requirement.message, map);
  }
}

ExprSet argument_variables(const Program &program) {
  ExprSet variables;
  for (const ScalarArgument &scalar : program.scalars) {
    variables.insert(scalar.variable);
  }
  for (const BufferArgument &buffer : program.buffers) {
    for (const auto &dimension : buffer.passed) {
      variables.insert({dimension.min, dimension.extent, dimension.stride});
    }
  }
  return variables;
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
      // Each Load's place among the reads, and how many versions have it.
      ExprMap<std::pair<size_t, int>> seen;
      int versions = 0;
      for_each_version(stage, [&](const Stage &version, const Expr &runs) {
        versions++;
        ExprSet in_version;
        for_each_part(version, [&](const Expr &e) {
          for (const Expr &load : find_all(e, Op::Load)) {
            if (int producer = element_of(load).function; producer >= 0 && in_version.insert(load).second) {
              auto &[place, count] = seen.try_emplace(load, reads.size(), 0).first->second;
              if (count++ == 0) {
                reads.push_back({load, producer, runs});
              } else {
                reads[place].condition = reads[place].condition || runs;
              }
            }
          }
        });
      });
      for (Read &read : reads) {
        read.condition = seen.at(read.load).second == versions ? boolean(true) : read.condition;
      }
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
    return Read{load(program.functions[index].arrays[0], std::move(indices)), index, boolean(true)};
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
