#include "lower/nest/fixed_values.h"

#include "arith/data.h"
#include "ir/traverse.h"
#include "lower/nest/lane_loops.h"
#include "lower/nest/whole_tiles.h"

namespace sylvite::ir {

namespace {

bool has_block_loop(const Stage &stage) {
  return std::ranges::count(stage.schedule.loops, LoopKind::GPUBlock, &Loop::kind) > 0 ||
         std::ranges::any_of(stage.specializations, [](const auto &special) { return has_block_loop(special.stage); });
}

bool launches_kernel(const Function &function) {
  return std::ranges::any_of(function.stages, has_block_loop);
}

/// Whether only some threads of a block could read it.
bool may_be_in_registers(const Function &function) {
  const MemoryType memory = function.schedule.memory;
  auto is_matmul = [](const Stage &stage) { return !stage.schedule.matmul_loops.empty(); };
  return memory == MemoryType::Register || memory == MemoryType::Stack || has_lane_loop(function) ||
         std::ranges::any_of(function.stages, is_matmul);
}

/// A variable is a coordinate, so it must not stand inside arithmetic that is marked as data and may wrap.
bool may_hold_variables(const Expr &e) {
  return e->reads_memory && e.op() != Op::Load && !is_data_mark(e);
}

ExprMap<Expr> variables_of(const Site &site, StageId stage) {
  ExprMap<Expr> all;
  for (const Site *outer = &site; outer != nullptr; outer = outer->parent) {
    if (auto found = outer->stands_for.find(stage); found != outer->stands_for.end()) {
      all.insert(found->second.begin(), found->second.end());
    }
  }
  return all;
}

Expr with_variables(const Expr &index, ExprMap<Expr> variables) {
  return variables.empty() ? index
                           : rewrite(
                                 index, [](const Expr &e) { return may_hold_variables(e); },
                                 [](const Expr &e) { return e; }, &variables);
}

/// The Loads in `e` that are not in the index of another.
std::vector<Expr> outermost_loads(const Expr &e) {
  std::vector<Expr> loads;
  visit(e, [&](const Expr &node) {
    if (node.op() == Op::Load) {
      loads.push_back(node);
    }
    return node->reads_memory && node.op() != Op::Load;
  });
  return loads;
}

} // namespace

bool may_run_on_gpu(const Program &program, int function) {
  const Level &level = program.functions[function].schedule.compute;
  if (const int leader = program.functions[function].leader; leader >= 0) {
    return may_run_on_gpu(program, leader);
  }
  if (level.kind == Level::Kind::Inlined) {
    return std::ranges::any_of(program.functions, launches_kernel);
  }
  return launches_kernel(program.functions[function]) ||
         (level.kind == Level::Kind::Loop && level.function > function && may_run_on_gpu(program, level.function));
}

bool FixedValues::runs_ahead_on_host(const Site &site) const {
  for (size_t i = 0; i < storage_.size() && site.kernel_entry == nullptr; i++) {
    const FunctionSchedule &schedule = program_.functions[i].schedule;
    if ((schedule.async || schedule.ring_slots > 1) && storage_[i].computed_at == nullptr &&
        (storage_[i].hoisted_at != nullptr || site.is_at(schedule.compute))) {
      return true;
    }
  }
  return false;
}

/// A window slides only if it can tell what the iteration before needed.
bool FixedValues::keeps_values_across(const Site &site) const {
  return std::ranges::any_of(storage_, [&](const Storage &storage) {
    return storage.stored_at != nullptr && storage.stored_at != &site && storage.computed_at == nullptr;
  });
}

const Site *FixedValues::source_of(const Expr &load, const Site &site) const {
  const int function = graph_.element_of(load).function;
  const Site *entry = site.kernel_entry != nullptr ? site.kernel_entry : &site;
  if (function < 0) {
    return entry;
  }
  const Function &source = program_.functions[function];
  const Site *computed_at = storage_[function].computed_at;
  if (computed_at == nullptr || source.schedule.compute.kind == Level::Kind::Inlined) {
    return nullptr;
  }
  auto is_own = [&](const Level &level) { return level.function == function; };
  for (const Site *outer = &site; outer != nullptr; outer = outer->parent) {
    if (is_own(outer->level) || std::ranges::any_of(outer->other_levels, is_own)) {
      return nullptr;
    }
  }
  if (computed_at->kernel_entry == nullptr) {
    return entry;
  }
  return may_be_in_registers(source) || has_fixed_bounds(source) ? nullptr : computed_at;
}

Expr FixedValues::load_at(const Site &site, StageId stage, const Expr &original, std::vector<Expr> point) {
  const Site *source = source_of(original, site);
  if (source == nullptr || !is_true(predicate_of(original))) {
    return {};
  }
  // A kernel's tiles go past the edge, where there is nothing to read and any value will do.
  for (size_t d = 0; d < point.size() && site.kernel_entry != nullptr; d++) {
    const auto ranges = source->regions.ranges.find(stage);
    if (ranges == source->regions.ranges.end()) {
      return {};
    }
    const Interval needed = analyzer_.bounds(with_variables(original[d], variables_of(*source, stage)), ranges->second);
    if (!needed.is_bounded()) {
      return {};
    }
    point[d] = analyzer_.simplify(clamp(point[d], needed.min, needed.max));
  }
  const Element element = graph_.element_of(original);
  return load(element.function < 0 ? original.array() : storage_[element.function].arrays[element.index],
              std::move(point));
}

Expr FixedValues::value_at(const Site &site, StageId stage, const Expr &e, const ExprMap<Interval> &ranges,
                           bool may_load_at_root) {
  if (e->has_effects || contains_op(e, Op::Call) || contains_op(e, Op::Undefined)) {
    return {};
  }
  if (!e->reads_memory) {
    const Interval interval = analyzer_.bounds(e, ranges);
    return interval.is_point() ? interval.min : Expr();
  }
  // The root's regions are checked before anything is read, and the host must not fetch what lives on the GPU.
  const bool is_in_reach =
      site.kernel_entry != nullptr ||
      ((site.depth > 0 || may_load_at_root) && !may_run_on_gpu(program_, stage.function) && !runs_ahead_on_host(site));
  if (!is_in_reach || !is_true(needs_[stage.function])) {
    return {};
  }
  ExprMap<Expr> done;
  auto find = [&](const auto &self, const Expr &node) -> Expr {
    if (!node->reads_memory) {
      return value_at(site, stage, node, ranges);
    }
    if (auto known = done.find(node); known != done.end()) {
      return known->second;
    }
    std::vector<Expr> operands;
    for (const Expr &operand : node.op() == Op::Load ? indices_of(node) : std::span(node->operands)) {
      if (!operands.emplace_back(self(self, operand)).defined()) {
        return done[node] = Expr();
      }
    }
    switch (node.op()) {
    case Op::Load:
      return done[node] = load_at(site, stage, node, std::move(operands));
    case Op::Likely:
      return done[node] = operands[0];
    // A promise holds only where the stage's predicate does.
    case Op::PromiseAtLeast:
      return done[node] = max(operands[0], operands[1]);
    case Op::PromiseAtMost:
      return done[node] = min(operands[0], operands[1]);
    default:
      return done[node] = with_operands(node, std::move(operands));
    }
  };
  return find(find, e);
}

Expr FixedValues::name(Site &site, const Expr &value, ScopeStack &scopes) {
  for (const Site *outer = &site; outer != nullptr; outer = outer->parent) {
    for (const auto &[variable, known] : outer->regions.lets) {
      if (known == value) {
        return variable;
      }
    }
  }
  const Interval range = analyzer_.bounds(value, {});
  if (!range.is_bounded()) {
    return {};
  }
  const Expr variable = program_.symbols.variable(outermost_loads(value)[0]->entity->name + ".value");
  site.regions.lets.emplace_back(variable, value);
  scopes.scopes.push_back(analyzer_.define(variable, value));
  scopes.scopes.push_back(analyzer_.bind(variable, range));
  return variable;
}

Expr FixedValues::fix_index(Site &site, StageId stage, const Expr &index, const ExprMap<Interval> &ranges,
                            ScopeStack &scopes) {
  if (!index->reads_memory) {
    return index;
  }
  ExprMap<Expr> variables = variables_of(site, stage);
  auto is_fixed = [&](const Expr &load) { return value_at(site, stage, load, ranges).defined(); };
  if (!keeps_values_across(site) && std::ranges::any_of(outermost_loads(index), is_fixed)) {
    visit(index, [&](const Expr &part) {
      if (!part->reads_memory || variables.contains(part)) {
        return false;
      }
      // A part with a variable in it already is left to the arithmetic, in which that variable can cancel.
      const bool is_candidate = part.type() == Int(32) && with_variables(part, variables) == part &&
                                part.op() != Op::Add && part.op() != Op::Sub;
      const Expr value = is_candidate ? value_at(site, stage, part, ranges) : Expr();
      const Expr variable = value.defined() ? name(site, value, scopes) : Expr();
      if (variable.defined()) {
        variables[part] = site.stands_for[stage][part] = variable;
      }
      return !variable.defined() && may_hold_variables(part);
    });
  }
  return with_variables(index, std::move(variables));
}

void use_fixed_values(const Site &site, StageId stage, Stage &definition) {
  const ExprMap<Expr> variables = variables_of(site, stage);
  if (variables.empty()) {
    return;
  }
  // From the outside in, since the variables stand for parts as they were written.
  ExprMap<Expr> done;
  auto in_loads = [&](const auto &self, const Expr &e) -> Expr {
    for (const Expr &read : outermost_loads(e)) {
      if (!done.contains(read)) {
        std::vector<Expr> indices;
        for (const Expr &index : indices_of(read)) {
          indices.push_back(self(self, with_variables(index, variables)));
        }
        done[read] = with_indices(read, std::move(indices));
      }
    }
    return rewrite(
        e, [](const Expr &node) { return node->reads_memory; }, [](const Expr &node) { return node; }, &done);
  };
  for (Expr &coordinate : definition.args) {
    coordinate = with_variables(coordinate, variables);
  }
  map_definition(definition, [&](const Expr &e) { return in_loads(in_loads, e); });
}

} // namespace sylvite::ir
