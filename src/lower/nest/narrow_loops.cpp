#include "lower/nest/narrow_loops.h"

#include <deque>

#include "arith/linear.h"
#include "ir/traverse.h"
#include "lower/nest/lane_loops.h"
#include "lower/nest/whole_tiles.h"
#include "lower/storage/size_storage.h"

namespace sylvite::ir {

namespace {

/// Loops with no more points than this are better unrolled with their mask.
constexpr int64_t most_masked_points = 9;
constexpr int64_t most_rows_compared = 256;
/// The values in a limit add up to less than this, or else it narrows nothing.
constexpr int64_t largest_sum_of_values = 1 << 29;

bool is_plain_loop(LoopKind kind) {
  return kind == LoopKind::Serial || kind == LoopKind::Parallel;
}

bool has_few_points(std::span<const StageLoops::ScheduledLoop> loops) {
  int64_t points = 1;
  return std::ranges::all_of(loops, [&](const StageLoops::ScheduledLoop &each) {
    points *= as_int(each.extent).value_or(most_masked_points + 1);
    return points >= 0 && points <= most_masked_points;
  });
}

/// Whether the threads that run `s` meet at barriers or exchange registers in it.
bool needs_threads_together(const Program &program, const Nest &nest, const Stmt &s) {
  auto has_lanes = [&](const Function &other) {
    return &other < &program.functions[nest.function] && has_lane_loop(other);
  };
  return nest.placement != Placement::Host && (is_cooperative(s) || std::ranges::any_of(program.functions, has_lanes));
}

} // namespace

std::vector<LoopLimit> find_loop_limits(const Function &function, const Stage &stage, Analyzer &analyzer) {
  std::vector<LoopLimit> limits;
  for (const ReductionLimit &limit : find_reduction_limits(function, stage, analyzer)) {
    for (const LimitInequality &inequality : limit.inequalities) {
      limits.push_back({limit.condition, limit.holds, limit.is_complete, inequality});
    }
  }
  return limits;
}

LoopNarrower::LoopNarrower(Program &program, const std::vector<Storage> &storage, FixedValues &values,
                           Analyzer &analyzer, Nest &nest, size_t position, Site &site, ScopeStack &scopes)
    : program_(program), storage_(storage), values_(values), analyzer_(analyzer), nest_(nest), position_(position),
      site_(site), live_{0, site.extent} {
  const auto &loops = nest.loops.loops();
  for (size_t d = 0; d < nest.live.size(); d++) {
    if (nest.live[d].is_bounded() && program.functions[nest.function].variables[d]->entity->name == site.level.loop) {
      const Expr start = nest.loops.first_coordinate(position);
      live_ = {analyzer.simplify(max(nest.live[d].min, start) - start),
               analyzer.simplify(min(nest.live[d].max - start + 1, site.extent))};
    }
  }
  span_ = live_;
  const bool is_last = position + 1 == loops.size();
  // Nothing comes between a grid's loops.
  if (nest.limits.empty() || position >= nest.first_requested || values.runs_ahead_on_host(site) ||
      (!is_last && site.kind == LoopKind::GPUBlock && loops[position + 1].loop.kind == LoopKind::GPUBlock)) {
    return;
  }
  for (LoopLimit &limit : nest.limits) {
    const bool was_fixed = limit.excess.defined();
    if (!was_fixed && !is_last) {
      fix(limit, scopes);
    }
    const Expr least = limit.excess.defined() ? least_excess(limit, false) : Expr();
    auto is_new_step = [&](const StageLoops::ScheduledLoop &each) {
      return each.loop.is_reduction && uses_variable(least, each.variable);
    };
    const auto untested = std::span(loops).subspan(limit.loops_tested, position + 1 - limit.loops_tested);
    // Inside a tile that is known to be needed, the mask does the rest.
    const bool is_short =
        (as_int(site.extent) && limit.loops_tested > 0) || has_few_points(std::span(loops).subspan(position));
    if (!least.defined() || std::ranges::none_of(untested, is_new_step) ||
        (site.kind != LoopKind::GPUBlock && (!is_plain_loop(site.kind) || is_short))) {
      continue;
    }
    if (Span trial = span_; was_fixed && may_narrow() && solve(least, limit.is_exact, trial)) {
      in_range_.push_back(&limit);
    } else if (!is_last && !disturbs_ring(false)) {
      in_guard_.push_back(&limit);
    } else {
      continue;
    }
    limit.loops_tested = position + 1;
  }
  span_ = span(false);
  if (!in_range_.empty()) {
    site.runs = site.runs && span_.first <= site.variable && site.variable < span_.end;
  }
  site.runs = site.runs && guard(false);
}

bool LoopNarrower::may_narrow() const {
  // A persistent block's number of turns has a form that later passes know.
  auto sets_extent = [&](const StageLoops::ScheduledLoop &each) { return uses_variable(site_.extent, each.variable); };
  return is_plain_loop(site_.kind) && std::ranges::none_of(nest_.loops.loops(), sets_extent) && !disturbs_ring(true);
}

bool LoopNarrower::disturbs_ring(bool is_contiguous) const {
  for (size_t i = 0; i < storage_.size(); i++) {
    const FunctionSchedule &schedule = program_.functions[i].schedule;
    const Site *hoisted_at = storage_[i].hoisted_at;
    if (schedule.ring_slots < 2 || storage_[i].computed_at != nullptr) {
      continue;
    }
    if (!is_contiguous && (hoisted_at != nullptr || site_.is_at(schedule.compute))) {
      return true;
    }
    for (const Site *outer = site_.parent; hoisted_at != nullptr && outer != hoisted_at; outer = outer->parent) {
      if (outer->variable.defined() && !is_constant(outer->extent, 1)) {
        return true;
      }
    }
  }
  return false;
}

Expr LoopNarrower::loosest_in_tile(const LimitInequality::Term &term, ExprMap<Interval> ranges) {
  // Only a step on the tensor cores is long enough to repay a load for each row.
  const StageSchedule &schedule = nest_.stage.schedule;
  if (schedule.matmul_loops.empty() || nest_.loops.loops()[position_ + 1].loop.name != schedule.online_loop) {
    return {};
  }
  for (const Expr &variable : program_.functions[nest_.function].variables) {
    const Interval rows = ranges.at(variable);
    const int64_t count = as_int(analyzer_.simplify(rows.max - rows.min + 1)).value_or(0);
    if (count < 2 || count > most_rows_compared || !uses_variable(term.value, variable)) {
      continue;
    }
    const Interval all = site_.kernel_entry->regions.ranges.at({nest_.function, nest_.stage_index}).at(variable);
    const Expr row = program_.symbols.variable("row");
    ranges[variable] = Interval::point(row);
    const Analyzer::Scope is_inside = analyzer_.bind(row, all);
    const Expr value = values_.value_at(site_, {nest_.function, nest_.stage_index}, term.value, ranges);
    if (!value.defined()) {
      return {};
    }
    // A tile at the edge looks at rows further in, so that no address needs a clamp of its own.
    const int last = static_cast<int>(count) - 1;
    const Expr first = analyzer_.simplify(max(min(rows.min, all.max - last), all.min));
    std::deque<Expr> values;
    for (int i = 0; i <= last; i++) {
      values.push_back(substitute(value, {{row, make_node(Op::PromiseAtMost, Int(32), {first + i, all.max})}}));
    }
    for (; values.size() > 1; values.erase(values.begin(), values.begin() + 2)) {
      values.push_back(binary(term.factor > 0 ? Op::Min : Op::Max, values[0], values[1]));
    }
    return make_node(
        Op::Branch, value.type(),
        {all.min + last <= all.max, values[0], term.factor > 0 ? type_min(value.type()) : type_max(value.type())});
  }
  return {};
}

/// The values may be anything, so each is clamped before it joins any arithmetic.
void LoopNarrower::fix(LoopLimit &limit, ScopeStack &scopes) {
  const LimitInequality &inequality = limit.inequality;
  const ExprMap<Interval> ranges = nest_.loops.ranges(position_ + 1, true);
  // A kernel's loads are clamped to what it needs. The host's must stop at a guard, which bounds do not see.
  const ExprMap<Interval> points = site_.kernel_entry != nullptr ? ranges : nest_.loops.ranges(position_ + 1, false);
  std::vector<Expr> values;
  int64_t weight = 0;
  for (const LimitInequality::Term &term : inequality.terms) {
    Expr &value = values.emplace_back(values_.value_at(site_, {nest_.function, nest_.stage_index}, term.value, points));
    if (!value.defined()) {
      value = inequality.is_plain ? loosest_in_tile(term, ranges) : Expr();
      if (!value.defined()) {
        return;
      }
      // Each row must still test its own.
      limit.is_complete = false;
    }
    weight += std::abs(term.factor);
  }
  limit.excess = inequality.coordinates;
  limit.is_exact = boolean(true);
  limit.fixed_at = position_;
  for (size_t i = 0; i < values.size(); i++) {
    const int factor = inequality.terms[i].factor;
    const int room = static_cast<int>(largest_sum_of_values / std::max<int64_t>(weight, 1));
    // Beyond the coordinates that it is compared with, one value is as good as another.
    Interval kept = inequality.is_plain ? analyzer_.bounds(inequality.coordinates * -factor, ranges) : Interval();
    const bool is_exact = kept.is_bounded();
    kept = !is_exact    ? Interval{-room, room}
           : factor > 0 ? Interval{kept.min, kept.max + 1}
                        : Interval{kept.min - 1, kept.max};
    const Type type = values[i].type();
    const Expr data = make_node(Op::Reinterpret, type, {values[i]}, 1, nullptr, true);
    const Expr value = cast(Int(32), clamp(data, cast(type, kept.min), cast(type, kept.max)));
    const Expr variable = program_.symbols.variable(program_.functions[nest_.function].name + ".limit");
    site_.limits.emplace_back(variable, value);
    scopes.scopes.push_back(analyzer_.define(variable, value));
    limit.excess = limit.excess + variable * factor;
    limit.is_exact = is_exact ? limit.is_exact : limit.is_exact && kept.min < variable && variable < kept.max;
  }
}

Expr LoopNarrower::least_excess(const LoopLimit &limit, bool threads_agree) {
  Expr least = analyzer_.bounds(limit.excess, nest_.loops.ranges(position_ + 1, true)).min;
  ExprSet differing;
  std::vector<const Site *> enclosing;
  for (const Site *outer = &site_; outer != nullptr && least.defined(); outer = outer->parent) {
    const bool agrees = outer->kind == LoopKind::Vectorized || outer->kind == LoopKind::GPULane ||
                        outer->kind == LoopKind::GPUWarpgroup || (outer->kind == LoopKind::GPUThread && threads_agree);
    for (const auto &[variable, value] : outer->bindings) {
      least = substitute(least, {{variable, value}});
    }
    if (agrees) {
      least = analyzer_.bounds(least, {{outer->variable, {0, outer->extent - 1}}}).min;
      differing.insert(outer->variable);
    }
    enclosing.push_back(outer);
  }
  for (size_t i = enclosing.size(); i-- > 0;) {
    for (const auto *lets : {&enclosing[i]->bindings, &enclosing[i]->limits, &enclosing[i]->regions.lets}) {
      for (const auto &[variable, value] : *lets) {
        if (uses_any(value, differing)) {
          differing.insert(variable);
        }
      }
    }
  }
  return least.defined() && !uses_any(least, differing) && !uses_any(limit.is_exact, differing) ? least : Expr();
}

bool LoopNarrower::solve(const Expr &excess, const Expr &is_exact, Span &span) {
  Linear rest = linear_form(analyzer_.simplify(excess));
  auto varies = [&](const Linear::Term &term) { return uses_variable(term.atom, site_.variable); };
  if (std::ranges::count_if(rest.terms, varies) != 1) {
    return false;
  }
  const auto [atom, coefficient] = *std::ranges::find_if(rest.terms, varies);
  const int factor = static_cast<int>(coefficient);
  std::erase_if(rest.terms, varies);
  // The atom is less than this if its factor is positive, and otherwise at least this.
  const Expr edge = factor > 0 ? (0 - rest.to_expr()) / factor + 1 : ceil_div(rest.to_expr(), -factor);
  if (atom.op() == Op::Div && as_int(atom[1]) > 0) {
    // Far beyond the atom's own range, the product below would overflow.
    const Interval range = analyzer_.bounds(atom, {{site_.variable, {0, site_.extent - 1}}});
    const Expr start = range.is_bounded() ? clamp(edge, range.min, range.max + 1) * atom[1] : Expr();
    return start.defined() && solve(factor > 0 ? atom[0] - start + 1 : start - atom[0], is_exact, span);
  }
  if (atom != site_.variable) {
    return false;
  }
  if (factor > 0) {
    span.end = min(span.end, select(is_exact, edge, site_.extent));
  } else {
    span.first = max(span.first, select(is_exact, edge, 0));
  }
  return true;
}

LoopNarrower::Span LoopNarrower::span(bool threads_agree) {
  Span result = live_;
  for (const LoopLimit *limit : in_range_) {
    if (const Expr least = least_excess(*limit, threads_agree); least.defined()) {
      solve(least, limit->is_exact, result);
    }
  }
  return result;
}

Expr LoopNarrower::guard(bool threads_agree) {
  Expr all = boolean(true);
  for (const LoopLimit *limit : in_guard_) {
    if (const Expr least = least_excess(*limit, threads_agree); least.defined()) {
      all = all && (!limit->is_exact || least <= 0);
    }
  }
  return all;
}

Stmt LoopNarrower::body(Stmt inner) {
  if (!in_range_.empty() || !in_guard_.empty()) {
    const bool threads_agree = needs_threads_together(program_, nest_, inner);
    span_ = span(threads_agree);
    inner = guarded(guard(threads_agree), inner);
  }
  for (size_t i = site_.limits.size(); i-- > 0;) {
    inner = Let{site_.limits[i].first, site_.limits[i].second, inner};
  }
  return inner;
}

Stmt LoopNarrower::loop(For whole) {
  if (is_constant(span_.first, 0) && span_.end == site_.extent) {
    return whole;
  }
  // The promises let footprints see the whole loop, which is what the call checks.
  const Expr step = program_.symbols.variable(whole.variable->entity->name);
  const Expr from_start = make_node(Op::PromiseAtLeast, Int(32), {span_.first + step, 0});
  whole.body = Let{whole.variable, make_node(Op::PromiseAtMost, Int(32), {from_start, whole.extent - 1}), whole.body};
  whole.variable = step;
  whole.extent = span_.end - span_.first;
  return whole;
}

void mark_masks(const Nest &nest, Stage &definition) {
  ExprMap<Expr> masks;
  for (const LoopLimit &limit : nest.limits) {
    if (limit.loops_tested == 0 || !limit.is_complete || masks.contains(limit.condition) || is_tail(limit.condition)) {
      continue;
    }
    Expr is_inside = boolean(true), is_exact = boolean(true);
    for (const LoopLimit &part : nest.limits) {
      if (part.condition == limit.condition && part.holds == limit.holds) {
        is_exact = is_exact && (part.excess.defined() && part.is_complete ? part.is_exact : boolean(false));
        is_inside = part.excess.defined() ? is_inside && likely(part.excess <= 0) : is_inside;
      }
    }
    const Expr written = limit.holds ? limit.condition : !limit.condition;
    const Expr mask = is_true(is_exact) ? is_inside : (likely(is_exact) && is_inside) || written;
    masks[limit.condition] = is_false(is_exact) ? limit.condition : limit.holds ? mask : !mask;
  }
  if (!masks.empty()) {
    auto is_outside_loads = [](const Expr &node) { return node.op() != Op::Load; };
    auto marked = [&](const Expr &e) { return rewrite(e, is_outside_loads, [](const Expr &x) { return x; }, &masks); };
    std::ranges::transform(definition.values, definition.values.begin(), marked);
    definition.predicate = marked(definition.predicate);
  }
}

} // namespace sylvite::ir
