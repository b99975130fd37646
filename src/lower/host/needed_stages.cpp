#include "lower/host/needed_stages.h"

#include <algorithm>
#include <map>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/nest/whole_tiles.h"

namespace sylvite::ir {

namespace {

/// A condition that has grown past this is given up.
constexpr uint32_t deepest_condition = 24;

Expr either_need(const Expr &a, const Expr &b) {
  if (!a.defined() || is_false(a) || is_true(b) || a == b) {
    return b;
  }
  return is_true(a) || std::max(a->depth, b->depth) > deepest_condition ? boolean(true) : a || b;
}

/// False for the calls in which a `where` rules out every point of the RDom.
Expr may_pass(const Function &function, const Stage &stage, Analyzer &analyzer) {
  Expr all = boolean(true);
  // What a condition loads is needed to test it.
  if (stage.predicate->reads_memory || stage.predicate->has_effects || !stage.specializations.empty()) {
    return all;
  }
  const ExprMap<Interval> ranges = stage_ranges(function, stage, Box(function.variables.size()));
  for (const Expr &part : conjuncts(stage.predicate)) {
    const Expr greatest = is_tail(part) ? Expr() : analyzer.bounds(part, ranges).max;
    all = greatest.defined() ? all && greatest : all;
  }
  return all;
}

} // namespace

Expr has_iterations(const Stage &stage) {
  Expr all = boolean(true);
  for (const ReductionVariable &r : stage.reduction) {
    all = all && r.extent > 0;
  }
  return all;
}

Expr read_only_if_needed(const Expr &read, const Expr &need, const Program &program, const Stage &stage,
                         const Site &site) {
  const StageSchedule &schedule = stage.schedule;
  bool takes_predicate = schedule.matmul_loops.empty() && schedule.copy.engine != CopyEngine::TMA;
  // The loop of an empty reduction skips the stage by itself.
  for (const Site *outer = &site; outer->parent != nullptr; outer = outer->parent) {
    const Level &level = outer->level;
    const Stage &owner = program.functions[level.function].stages[level.stage];
    const bool may_be_empty = std::ranges::any_of(owner.reduction, [](const auto &r) { return !as_int(r.extent); });
    for (const Loop &loop : owner.schedule.loops) {
      takes_predicate = takes_predicate && !(may_be_empty && loop.is_reduction && loop.name == level.loop);
    }
  }
  if (is_true(need) || !takes_predicate) {
    return read;
  }
  return only_where(read, likely(need));
}

void for_each_conditional_read(const Expr &e, Callback<bool(const Expr &)> counts,
                               Callback<void(const Expr &, const Expr &)> on_read) {
  // Deepest first, so that each node comes after all that use it.
  std::multimap<uint32_t, Expr, std::greater<>> nodes;
  visit(e, [&](const Expr &node) {
    if (node->reads_memory) {
      nodes.emplace(node->depth, node);
    }
    return node->reads_memory;
  });
  ExprMap<Expr> used_if{{e, boolean(true)}};
  for (const auto &[depth, node] : nodes) {
    const Expr condition = used_if.at(node);
    if (node.op() == Op::Load) {
      on_read(node, condition);
    }
    // An arm is evaluated even when it is not taken, so one with effects needs its values.
    const bool chooses = node.op() == Op::Select && !node->has_effects && !contains_op(node, Op::Call) &&
                         !contains_op(node[0], Op::Undefined) && counts(node);
    for (size_t i = 0; i < node->operands.size(); i++) {
      // A coordinate must be a real value even for a read that is thrown away.
      Expr reached = node.op() == Op::Load ? boolean(true) : condition;
      if (chooses && i > 0) {
        const Expr is_first = without_likely(node[0]);
        reached = condition && (i == 1 ? is_first : !is_first);
      }
      Expr &known = used_if[node[i]];
      known = either_need(known, reached);
    }
  }
}

Needs::Needs(const Program &program, const CallGraph &graph) : of_functions_(program.functions.size(), boolean(false)) {
  const ExprSet arguments = argument_variables(program);
  Analyzer analyzer;
  auto chooses_by_arguments = [&](const Expr &choice) {
    return !choice[0]->reads_memory && uses_only(choice[0], arguments);
  };
  std::unordered_set<int> leaders;
  std::ranges::for_each(program.functions, [&](const Function &function) { leaders.insert(function.leader); });
  for (int index = static_cast<int>(of_functions_.size()) - 1; index >= 0; index--) {
    const Function &function = program.functions[index];
    const bool is_online = function.leader >= 0 || leaders.contains(index);
    Expr &own = of_functions_[index];
    own = function.is_output || is_online ? boolean(true) : analyzer.simplify(own);
    for (int stage = 0; stage < std::ssize(function.stages) && !is_inlined(function); stage++) {
      const Stage &definition = function.stages[stage];
      const Expr runs =
          analyzer.simplify(own && has_iterations(definition) && may_pass(function, definition, analyzer));
      of_stages_[{index, stage}] = runs;
      ExprMap<const CallGraph::Read *> reads;
      for (const CallGraph::Read &read : graph.reads(index, stage)) {
        reads[read.load] = &read;
      }
      for_each_definition_expr(definition, [&](const Expr &e) {
        for_each_conditional_read(e, chooses_by_arguments, [&](const Expr &load, const Expr &is_used) {
          if (const auto found = reads.find(load); found != reads.end() && found->second->function != index) {
            Expr &need = of_functions_[found->second->function];
            need = either_need(need, runs && found->second->condition && is_used);
          }
        });
      });
    }
  }
}

Expr Needs::of_reads(StageId stage, int producer) const {
  const std::vector<Expr> given = conjuncts(of_functions_[producer]);
  Expr rest = boolean(true);
  for (const Expr &part : conjuncts(of_stages_.at(stage))) {
    rest = std::ranges::count(given, part) > 0 ? rest : rest && part;
  }
  return rest;
}

} // namespace sylvite::ir
