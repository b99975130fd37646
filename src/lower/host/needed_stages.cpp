#include "lower/host/needed_stages.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// A condition that has grown past this is given up.
constexpr uint32_t deepest_condition = 24;

class NeedFinder {
public:
  NeedFinder(const Program &program, const CallGraph &graph)
      : graph_(graph), needs_(program.functions.size(), boolean(false)) {
    for (const ScalarArgument &scalar : program.scalars) {
      arguments_.insert(scalar.variable);
    }
    for (const BufferArgument &buffer : program.buffers) {
      for (const auto &dimension : buffer.passed) {
        arguments_.insert({dimension.min, dimension.extent, dimension.stride});
      }
    }
    std::unordered_set<int> leaders;
    std::ranges::for_each(program.functions, [&](const Function &function) { leaders.insert(function.leader); });
    for (int index = static_cast<int>(needs_.size()) - 1; index >= 0; index--) {
      const Function &function = program.functions[index];
      const bool is_online = function.leader >= 0 || leaders.contains(index);
      needs_[index] = function.is_output || is_online ? boolean(true) : analyzer_.simplify(needs_[index]);
      const Expr need = needs_[index];
      for (int stage = 0; stage < std::ssize(function.stages) && !is_inlined(function); stage++) {
        const Expr runs = analyzer_.simplify(need && has_iterations(function.stages[stage]));
        for_each_definition_expr(function.stages[stage], [&](const Expr &e) { note_reads(index, e, runs); });
      }
    }
  }

  std::vector<Expr> result() { return std::move(needs_); }

private:
  static Expr either(const Expr &a, const Expr &b) {
    if (!a.defined() || is_false(a) || is_true(b) || a == b) {
      return b;
    }
    return is_true(a) || std::max(a->depth, b->depth) > deepest_condition ? boolean(true) : a || b;
  }

  bool chooses_by_arguments(const Expr &node) const {
    // An arm is evaluated even when it is not taken, so one with effects needs its values.
    return node.op() == Op::Select && !node->has_effects && !node[0]->reads_memory && !contains_op(node, Op::Call) &&
           !contains_op(node[0], Op::Undefined) &&
           std::ranges::all_of(find_all(node[0], Op::Variable), [&](const Expr &v) { return arguments_.contains(v); });
  }

  void note_reads(int reader, const Expr &e, const Expr &need) {
    std::vector<Expr> nodes;
    visit(e, [&](const Expr &node) {
      if (node->reads_memory) {
        nodes.push_back(node);
      }
      return node->reads_memory;
    });
    // Each node comes after all that use it.
    std::ranges::sort(nodes, [](const Expr &a, const Expr &b) { return a->depth > b->depth; });
    ExprMap<Expr> used_if{{e, need}};
    for (const Expr &node : nodes) {
      Expr condition = used_if.at(node);
      if (int source = node.op() == Op::Load ? graph_.element_of(node).function : -1; source >= 0 && source != reader) {
        needs_[source] = either(needs_[source], condition);
      }
      bool chooses = chooses_by_arguments(node);
      for (size_t i = 0; i < node->operands.size(); i++) {
        Expr reached = condition;
        if (chooses && i > 0) {
          Expr is_first = without(node[0], Op::Likely);
          reached = condition && (i == 1 ? is_first : !is_first);
        } else if (node.op() == Op::Load) {
          // A coordinate must be a real value even for a read that is thrown away.
          reached = need;
        }
        Expr &known = used_if[node[i]];
        known = either(known, reached);
      }
    }
  }

  const CallGraph &graph_;
  Analyzer analyzer_;
  ExprSet arguments_;
  std::vector<Expr> needs_;
};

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

std::vector<Expr> find_needs(const Program &program, const CallGraph &graph) {
  return NeedFinder(program, graph).result();
}

} // namespace sylvite::ir
