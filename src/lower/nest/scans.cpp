#include "lower/nest/scans.h"

#include <algorithm>

#include "arith/linear.h"
#include "ir/traverse.h"
#include "lower/host/needed_stages.h"

namespace sylvite::ir {

namespace {

constexpr int64_t longest_reach = 1 << 20;
/// Registers need constant indices, so a short catching up is unrolled.
constexpr int64_t longest_unrolled_catching_up = 8;

/// Whether every specialization has the same points and steps.
bool has_one_form(const Stage &stage) {
  auto variables = [](const Stage &in) {
    std::vector<Expr> all;
    std::ranges::transform(in.reduction, std::back_inserter(all), &ReductionVariable::variable);
    return all;
  };
  return std::ranges::all_of(stage.specializations, [&](const Specialization &special) {
    return special.failure || (special.stage.args == stage.args && variables(special.stage) == variables(stage) &&
                               has_one_form(special.stage));
  });
}

bool shares_loops(const Program &program, int function) {
  for (int other = 0; other < std::ssize(program.functions); other++) {
    for (const Stage &stage : program.functions[other].stages) {
      const std::optional<SharedLoops> &shared = stage.schedule.shared_loops;
      if (shared && (other == function || shared->function == function)) {
        return true;
      }
    }
  }
  return false;
}

bool is_same_everywhere(const Function &function, const Stage &stage, const Expr &e) {
  ExprSet variables(function.variables.begin(), function.variables.end());
  std::ranges::for_each(stage.reduction, [&](const ReductionVariable &r) { variables.insert(r.variable); });
  return !e->reads_memory && !e->has_effects && !contains_op(e, Op::Undefined) && !uses_any(e, variables);
}

std::optional<Scan> scan_along(const Program &program, const CallGraph &graph, int index, size_t d,
                               Analyzer &analyzer) {
  const Function &function = program.functions[index];
  const ReductionVariable &r = function.stages.back().reduction.back();
  const Expr written = analyzer.simplify(without_hints(function.stages.back().args[d]));
  const int64_t direction = linear_form(written).coefficient_of(r.variable);
  if (std::abs(direction) != 1) {
    return std::nullopt;
  }
  Scan scan{d, static_cast<int>(direction), {}, 0, {}};
  scan.shift = analyzer.simplify(written * scan.direction - r.variable);
  scan.first_step = analyzer.simplify(r.min + scan.shift);
  for (int number = 0; number < std::ssize(function.stages); number++) {
    const Stage &stage = function.stages[number];
    const bool is_last = &stage == &function.stages.back();
    if (!has_one_form(stage) || stage.values.size() != function.arrays.size() ||
        (stage.args[d] != function.variables[d] &&
         !is_same_everywhere(function, stage, is_last ? scan.shift : stage.args[d]))) {
      return std::nullopt;
    }
    for (const CallGraph::Read &read : graph.reads(index, number)) {
      const std::optional<int64_t> back =
          read.function != index
              ? 0
              : as_int(analyzer.simplify(without_hints(stage.args[d] - read.load[d]) * scan.direction));
      if (!back || *back < 0 || *back > (is_last ? longest_reach : 0)) {
        return std::nullopt;
      }
      scan.reach = std::max(scan.reach, static_cast<int>(*back));
    }
  }
  return scan.reach > 0 ? std::optional(scan) : std::nullopt;
}

} // namespace

std::optional<Scan> find_scan(const Program &program, const CallGraph &graph, int index, Analyzer &analyzer) {
  const Function &function = program.functions[index];
  if (function.stages.back().reduction.empty() || function.is_output || function.schedule.async ||
      shares_loops(program, index) || is_false(analyzer.simplify(has_iterations(function.stages.back())))) {
    return std::nullopt;
  }
  for (size_t d = 0; d < function.variables.size(); d++) {
    if (std::optional<Scan> scan = scan_along(program, graph, index, d, analyzer)) {
      return scan;
    }
  }
  return std::nullopt;
}

void narrow_to_progress(const Function &function, const ScanProgress &progress, bool in_kernel,
                        std::vector<ExprMap<Interval>> &ranges, Analyzer &analyzer) {
  const auto &[scan, resumes, start, fresh] = progress;
  const Expr from = min(fresh.min, fresh.max);
  // A producer's tile has a constant size only if the first iteration has little or nothing to catch up on.
  auto back_to = [&](const Expr &earliest, int slack) {
    Analyzer::Scope restarts = analyzer.assume(!resumes);
    return analyzer.can_prove(from - slack <= earliest) ? max(from - slack, start)
                                                        : select(resumes, from, min(from, earliest));
  };
  const Expr first_point = analyzer.simplify(back_to(start, scan.reach));
  for (size_t stage = 0; stage + 1 < ranges.size(); stage++) {
    ranges[stage][function.variables[scan.dimension]] = scan.flipped({first_point, fresh.max});
  }
  Interval &steps = ranges.back().at(function.stages.back().reduction.back().variable);
  const Expr first_step = back_to(scan.first_step, 0);
  const bool is_whole_tile = in_kernel && analyzer.range(fresh.max - first_step).max;
  auto step_of = [&](const Expr &position) {
    return analyzer.simplify(is_whole_tile ? position - scan.shift
                                           : clamp(position - scan.shift, steps.min, steps.max));
  };
  steps = {step_of(first_step), step_of(fresh.max)};
}

Stmt build_scan(const Function &function, const ScanProgress &progress, Symbols &symbols, Analyzer &analyzer,
                Callback<Stmt(int, const Interval &, const Interval &)> build_stage) {
  const auto &[scan, resumes, start, fresh] = progress;
  auto build_stages = [&](const Interval &positions) {
    const Interval coordinates = scan.flipped(positions);
    std::vector<Stmt> stages;
    for (int number = 0; number + 1 < std::ssize(function.stages); number++) {
      const Expr &written = function.stages[number].args[scan.dimension];
      const bool is_pure = written == function.variables[scan.dimension];
      stages.push_back(guarded(is_pure ? boolean(true) : coordinates.min <= written && written <= coordinates.max,
                               build_stage(number, coordinates, {})));
    }
    if (analyzer.can_prove(positions.max < scan.first_step)) {
      return block(std::move(stages));
    }
    const Interval steps{positions.min - scan.shift, positions.max - scan.shift};
    // Marked, so that the usual steps have no branches between them, and their loads can start together.
    const Expr has_steps = analyzer.simplify(function.stages.back().reduction.back().extent > 0);
    stages.push_back(guarded(has_steps.op() == Op::Constant ? has_steps : likely(has_steps),
                             build_stage(static_cast<int>(function.stages.size()) - 1, coordinates, steps)));
    return block(std::move(stages));
  };
  ConstantRange known;
  Expr count, first;
  {
    Analyzer::Scope restarts = analyzer.assume(!resumes);
    known = analyzer.range(fresh.min - start);
    count = analyzer.simplify(fresh.min - start);
    first = analyzer.simplify(start);
  }
  // The stages do not assume a restart: they would drop the limits of their reads, and footprints see no guards.
  Stmt catching_up;
  if (known.max.value_or(1) > 0) {
    const bool is_short = known.min == known.max && known.max && *known.max <= longest_unrolled_catching_up;
    count = is_short ? constant(Int(32), *known.max) : count;
    const Expr step = symbols.variable(function.name + ".catch_up");
    Analyzer::Scope in_loop = analyzer.bind(step, {0, count - 1});
    catching_up =
        For{step, count, is_short ? LoopKind::Unrolled : LoopKind::Serial, build_stages(Interval::point(first + step))};
  }
  return block({guarded(!resumes, catching_up), build_stages(fresh)});
}

} // namespace sylvite::ir
