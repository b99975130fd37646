#include "lower/nest/inline_functions.h"

#include <algorithm>

#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/limits.h"
#include "lower/nest/safe_indices.h"
#include "lower/size_budget.h"

namespace sylvite::ir {

namespace {

/// The first thing in the schedule that would need loops or storage.
std::string directive_needing_storage(const Function &function) {
  const FunctionSchedule &schedule = function.schedule;
  const Stage &stage = function.stages[0];
  if (schedule.memory != MemoryType::Auto) {
    return concat("store_in(MemoryType::", schedule.memory, ")");
  }
  if (schedule.store.kind != Level::Kind::Inlined || schedule.hoist.kind != Level::Kind::Inlined) {
    return "a store level";
  }
  if (schedule.ring_slots != 0 || schedule.async) {
    return schedule.async ? "async()" : "ring_buffer()";
  }
  if (schedule.is_memoized || !schedule.debug_file.empty()) {
    return schedule.is_memoized ? "memoize()" : "debug_to_file()";
  }
  if (schedule.is_host_copy) {
    return "copy_to_host()";
  }
  if (!stage.schedule.prefetches.empty()) {
    return "prefetch()";
  }
  for (const DimensionSchedule &dimension : schedule.dimensions) {
    if (dimension.fold_factor.defined()) {
      return "fold_storage()";
    }
  }
  if (stage.schedule.copy.requested) {
    return "gpu_copy()";
  }
  if (!stage.specializations.empty()) {
    return "specialize()";
  }
  for (const Loop &loop : stage.schedule.loops) {
    if (loop.kind != LoopKind::Serial) {
      return concat("a ", loop.kind, " loop over ", loop.name);
    }
  }
  return {};
}

class Inliner {
public:
  explicit Inliner(const Program &program) : program_(program), graph_(program) {}

  /// Works from the consumer down, so that a Func that is reached by many paths is expanded once for each point.
  Expr expand(const Expr &e) {
    return rewrite(
        e, [](const Expr &node) { return node->reads_memory; },
        [&](const Expr &node) { return node.op() == Op::Load ? expand_load(node) : node; }, &done_);
  }

private:
  /// Simplifying would drop a clamp that only an overflow makes needed, so such a coordinate has only its sum gathered.
  Expr normal_form(const Expr &coordinate) {
    bool is_risky = coordinate->reads_memory;
    visit(coordinate, [&](const Expr &node) {
      is_risky = is_risky || overflows_easily(node, [](const Expr &) { return true; });
      return !is_risky;
    });
    return is_risky ? linear_form(coordinate).to_expr() : analyzer_.simplify(coordinate);
  }

  Expr expand_load(const Expr &load) {
    Element element = graph_.element_of(load);
    if (element.function < 0 || !is_inlined(program_.functions[element.function])) {
      return load;
    }
    const Function &function = program_.functions[element.function];
    std::vector<Expr> point;
    ExprMap<Expr> values;
    for (size_t d = 0; d < function.variables.size(); d++) {
      point.push_back(normal_form(load[d]));
      values.emplace(function.variables[d], point.back());
    }
    Expr key = with_indices(load, std::move(point));
    if (auto known = done_.find(key); known != done_.end()) {
      return known->second;
    }
    const Expr &definition = function.stages[0].values[element.index];
    count_call(function, definition);
    Expr value = expand(substitute(definition, values));
    done_.emplace(key, value);
    return value;
  }

  /// Funcs that each read the last at several points grow exponentially.
  void count_call(const Function &function, const Expr &definition) {
    const auto advice = [&] {
      return concat("Give ", function.name, ", or some of the Funcs that read it, compute_root() or compute_at().");
    };
    if (++calls_ > limits::inlined_calls) {
      user_error("Inlining ", function.name, " takes the pipeline past the limit of ", limits::inlined_calls,
                 " inlined calls. ", advice());
    }
    auto [size, is_new] = sizes_.try_emplace(definition);
    size->second = is_new ? count_operations(definition) : size->second;
    if (!budget_.spend(size->second)) {
      SizeBudget::refuse("Inlining " + function.name, advice());
    }
  }

  const Program &program_;
  CallGraph graph_;
  Analyzer analyzer_;
  ExprMap<Expr> done_;
  ExprMap<int64_t> sizes_;
  SizeBudget budget_;
  int calls_ = 0;
};

/// A marked condition passes for one on coordinates, which never overflow. One that may, as a boundary condition's does
/// at a hashed index, loses its marks and so becomes data.
Expr without_risky_marks(const Expr &value, const ExprSet &arguments) {
  const auto varies = [&](const Expr &e) { return !uses_only(e, arguments); };
  return rewrite(value, Op::Select, [&](const Expr &choice) {
    bool is_risky = false;
    visit(choice[0], [&](const Expr &node) {
      is_risky = is_risky || (!node->reads_memory && overflows_easily(node, varies));
      return !is_risky && node.op() != Op::Load;
    });
    const auto unmarked = [](const Expr &arm) { return arm.op() == Op::Likely ? arm[0] : arm; };
    return is_risky ? with_operands(choice, {without_likely(choice[0]), unmarked(choice[1]), unmarked(choice[2])})
                    : choice;
  });
}

} // namespace

void inline_functions(Module &module) {
  Inliner inliner(module.program);
  const ExprSet arguments = argument_variables(module.program);
  for (Function &function : module.program.functions) {
    if (!is_inlined(function)) {
      for (Stage &stage : function.stages) {
        map_definition(stage, [&](const Expr &e) { return without_risky_marks(inliner.expand(e), arguments); });
      }
    } else if (std::string directive = directive_needing_storage(function); !directive.empty()) {
      user_error(function.name, " is inlined, so it has no loops or storage of its own, but its schedule has ",
                 directive, ". Give it a place with ", function.name, ".compute_root() or ", function.name,
                 ".compute_at(consumer, loop).");
    }
  }
}

} // namespace sylvite::ir
