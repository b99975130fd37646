#include "lower/nest/live_regions.h"

#include <ranges>
#include <set>

#include "arith/data.h"
#include "arith/linear.h"
#include "ir/traverse.h"
#include "lower/host/needed_stages.h"

namespace sylvite::ir {
namespace {

/// A marked select is a boundary condition, whose usual arm is needed nearly everywhere.
bool is_unmarked_choice(const Expr &choice) {
  return !contains_op(choice[0], Op::Likely) && choice[1].op() != Op::Likely && choice[2].op() != Op::Likely;
}

/// Whether nothing but its readers can tell if it is computed from values that were never stored.
bool tolerates_unset_values(const Function &function) {
  bool has_calls = false;
  for (const Stage &stage : function.stages) {
    for_each_definition_expr(
        stage, [&](const Expr &e) { has_calls = has_calls || e->has_effects || contains_op(e, Op::Call); });
  }
  const FunctionSchedule &schedule = function.schedule;
  return !has_calls && !schedule.is_memoized && schedule.debug_file.empty();
}

/// Whether a loop over just this dimension runs it in every stage, so that a shorter one touches nothing new.
bool has_plain_loop(const Function &function, size_t d) {
  const std::string &name = function.variables[d]->entity->name;
  const DimensionSchedule &asked = function.schedule.dimensions[d];
  bool is_plain = !asked.min.defined() && !asked.extent.defined() && !asked.modulus.defined();
  for (const Stage &stage : function.stages) {
    for_each_version(stage, [&](const Stage &version, const Expr &) {
      const auto loop = std::ranges::find(version.schedule.loops, name, &Loop::name);
      is_plain = is_plain && loop != version.schedule.loops.end() &&
                 (loop->kind == LoopKind::Serial || loop->kind == LoopKind::Parallel) &&
                 std::ranges::count(version.schedule.splits, name, &Split::whole) == 0;
    });
  }
  return is_plain;
}

} // namespace

LiveRegions::LiveRegions(Program &program, const CallGraph &graph, const Needs &needs, FixedValues &fixed,
                         Analyzer &analyzer)
    : program_(program), graph_(graph), needs_(needs), fixed_(fixed), analyzer_(analyzer),
      may_spare_(program.functions.size(), true) {
  for (int index = static_cast<int>(may_spare_.size()) - 1; index >= 0; index--) {
    const Function &function = program.functions[index];
    if (is_inlined(function)) {
      continue;
    }
    const FunctionSchedule &schedule = function.schedule;
    // What a kernel's threads read, something must have written. And what is kept may be used later.
    const bool on_gpu = may_run_on_gpu(program, index);
    may_spare_[index] = may_spare_[index] && !function.is_output && schedule.store == schedule.compute &&
                        !schedule.async && schedule.ring_slots < 2 && !(on_gpu && !schedule.is_memoized);
    for (int stage = 0; stage < std::ssize(function.stages); stage++) {
      for_each_version(function.stages[stage], [&](const Stage &version, const Expr &) {
        auto note = [&](const Expr &e, bool is_value) {
          auto counts = [&](const Expr &choice) { return is_value && !on_gpu && is_unmarked_choice(choice); };
          for_each_conditional_read(e, counts, [&](const Expr &load, const Expr &condition) {
            if (const int producer = graph.element_of(load).function; producer >= 0 && producer != index) {
              reads_[{index, stage}].push_back({load, condition});
              may_spare_[producer] =
                  may_spare_[producer] && (may_spare_[index] || schedule.is_memoized || !is_true(condition));
            }
          });
        };
        std::ranges::for_each(version.values, [&](const Expr &e) { note(e, true); });
        std::ranges::for_each(version.args, [&](const Expr &e) { note(e, false); });
        note(version.predicate, false);
      });
    }
  }
  for (auto &[stage, reads] : reads_) {
    std::erase_if(reads, [&](const Read &read) { return !may_spare_[graph.element_of(read.load).function]; });
  }
}

std::map<int, LiveRegion> LiveRegions::at(Site &site, const std::vector<int> &computed,
                                          const std::map<int, Expr> &recalled) {
  std::map<int, LiveRegion> spared;
  for (const auto &[function, is_recalled] : recalled) {
    spared[function] = {!is_recalled};
  }
  // The lanes of a vector would each need a mask.
  bool is_scalar = site.kernel_entry == nullptr && site.warm_up == nullptr;
  for (const Site *outer = &site; outer != nullptr; outer = outer->parent) {
    is_scalar = is_scalar && outer->kind != LoopKind::Vectorized;
  }
  if (!is_scalar || std::ranges::none_of(computed, [&](int function) { return may_spare_[function]; })) {
    return spared;
  }

  std::set<int> functions;
  std::ranges::for_each(site.regions.ranges, [&](const auto &entry) { functions.insert(entry.first.function); });
  std::ranges::for_each(site.regions.stages, [&](const auto &entry) { functions.insert(entry.first); });
  std::map<int, Demand> demands;
  for (const int index : std::views::reverse(functions)) {
    const Function &function = program_.functions[index];
    const bool is_here = std::ranges::count(computed, index) > 0;
    LiveRegion live{boolean(true)};
    if (const auto demand = demands.find(index); demand != demands.end()) {
      live.condition = analyzer_.simplify(demand->second.hull.condition());
      if (demand->second.is_narrowed && !function.is_extern && !function.schedule.is_memoized) {
        live.box = demand->second.hull.box(analyzer_);
      }
    }
    live.condition = recalled.contains(index) ? live.condition && !recalled.at(index) : live.condition;
    if (is_here) {
      spared[index] = live;
    }
    if (!tolerates_unset_values(function)) {
      live = {is_here ? live.condition : boolean(true)};
    }
    for (int stage = 0; stage < std::ssize(function.stages); stage++) {
      note_reads(site, {index, stage}, live, demands);
    }
  }
  return spared;
}

void LiveRegions::note_reads(Site &site, StageId stage, const LiveRegion &live, std::map<int, Demand> &demands) {
  const Function &function = program_.functions[stage.function];
  const auto found = site.regions.ranges.find(stage);
  if (found == site.regions.ranges.end() && !function.is_extern) {
    return;
  }
  const ExprMap<Interval> whole = function.is_extern ? ExprMap<Interval>() : found->second;
  ExprMap<Interval> used = whole;
  for (size_t d = 0; d < live.box.size(); d++) {
    const Expr &variable = function.variables[d];
    if (is_pure_dimension(function, d)) {
      used[variable] = live.box[d];
    }
  }
  for (const auto &[load, condition] : reads_[stage]) {
    const int producer = graph_.element_of(load).function;
    const auto region = site.regions.stages.find(producer);
    if (region == site.regions.stages.end()) {
      continue;
    }
    ExprMap<Interval> ranges = used;
    const bool is_narrowed = narrow_ranges(condition, ranges) || !live.box.empty();
    Box box = region->second.back();
    for (size_t d = 0; d < box.size() && !function.is_extern; d++) {
      const Interval read = analyzer_.bounds(load[d], ranges);
      box[d] = read.is_bounded() ? read : box[d];
    }
    Demand &demand = demands[producer];
    demand.hull.add(live.condition && may_hold(site, stage, condition, whole), box, analyzer_);
    demand.is_narrowed = demand.is_narrowed || is_narrowed;
  }
}

Expr LiveRegions::may_hold(Site &site, StageId stage, const Expr &condition, const ExprMap<Interval> &ranges) {
  const bool is_negated = condition.op() == Op::Not;
  if (const Expr &inner = is_negated ? condition[0] : condition; inner.op() == Op::And || inner.op() == Op::Or) {
    auto side = [&](size_t i) { return may_hold(site, stage, is_negated ? !inner[i] : inner[i], ranges); };
    const Expr a = side(0), b = side(1);
    return (inner.op() == Op::And) != is_negated ? a && b : is_true(a) || is_true(b) ? boolean(true) : a || b;
  }
  if (!condition->reads_memory) {
    const Expr greatest = analyzer_.bounds(condition, ranges).max;
    return greatest.defined() ? greatest : boolean(true);
  }
  // Loading it must not ask for an input that the stage might not read.
  const Stage &definition = program_.functions[stage.function].stages[stage.stage];
  const bool always_reads = definition.specializations.empty() && is_true(definition.predicate) &&
                            analyzer_.can_prove(has_iterations(definition));
  const Expr value =
      always_reads ? fixed_.value_at(site, stage, is_negated ? condition[0] : condition, ranges, true) : Expr();
  if (!value.defined()) {
    return boolean(true);
  }
  auto known = std::ranges::find(site.decisions, value, &std::pair<Expr, Expr>::second);
  const Expr variable = known != site.decisions.end()
                            ? known->first
                            : site.decisions.emplace_back(program_.symbols.variable("is_chosen", Bool()), value).first;
  return is_negated ? !variable : variable;
}

bool LiveRegions::narrow_ranges(const Expr &condition, ExprMap<Interval> &ranges) {
  bool is_narrowed = false;
  auto limit_terms = [&](const Linear &at_most_zero) {
    for (const auto &[atom, coefficient] : at_most_zero.terms) {
      const auto range = ranges.find(atom);
      if (range == ranges.end() || range->second.is_point() || std::abs(coefficient) != 1) {
        continue;
      }
      const Linear rest = combine(at_most_zero, 1, single_term(atom), -coefficient);
      if (const Expr least = rest.fits() ? analyzer_.bounds(rest.to_expr(), ranges).min : Expr(); least.defined()) {
        Interval &own = range->second;
        (coefficient > 0 ? own.max : own.min) =
            analyzer_.simplify(clamp(coefficient > 0 ? 0 - least : least, own.min, own.max));
        is_narrowed = true;
      }
    }
  };
  for (const Expr &part : conjuncts(analyzer_.simplify(condition))) {
    const bool compares = part.op() == Op::Less || part.op() == Op::LessEqual || part.op() == Op::Equal;
    if (compares && part[0].type() == Int(32) && !is_data(part)) {
      limit_terms(difference_of(part));
      if (part.op() == Op::Equal) {
        limit_terms(difference_of(part) * -1);
      }
    }
  }
  return is_narrowed;
}

void LiveRegions::narrow(int index, const LiveRegion &live, Site &site, Window &window) {
  if (!analyzer_.can_prove(!needs_[index] || live.condition)) {
    // Behind a variable, so that what a call checks does not depend on it, and so on the schedule.
    window.runs =
        window.runs && site.decisions.emplace_back(program_.symbols.variable("is_used", Bool()), live.condition).first;
  }
  // A window that slides along its loops would not know where they start.
  const bool has_producers_inside = std::ranges::any_of(
      program_.functions, [&](const Function &other) { return other.schedule.compute.function == index; });
  const Function &function = program_.functions[index];
  window.live.resize(live.box.size());
  for (size_t d = 0; d < live.box.size() && !has_producers_inside; d++) {
    const Interval whole = window.boxes.back()[d];
    if (is_pure_dimension(function, d) && has_plain_loop(function, d) &&
        !as_int(analyzer_.simplify(whole.max - whole.min))) {
      window.live[d] = live.box[d];
    }
  }
}

} // namespace sylvite::ir
