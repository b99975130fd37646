#include "lower/nest/build_stores.h"

#include "ir/intrinsics.h"
#include "ir/traverse.h"
#include "lower/host/needed_stages.h"
#include "lower/nest/fuse_exponentials.h"
#include "lower/nest/level_errors.h"
#include "lower/nest/stage_body.h"
#include "lower/nest/whole_tiles.h"
#include "lower/nest/window_reads.h"

namespace sylvite::ir {

namespace {

/// Whether any of `exprs` reads a tuple element of the Function other than `element`.
bool reads_other_element(const Function &function, std::span<const Expr> exprs, ptrdiff_t element) {
  return std::ranges::any_of(exprs, [&](const Expr &e) {
    return std::ranges::any_of(find_all(e, Op::Load), [&](const Expr &read) {
      const auto found = std::ranges::find(function.arrays, read.array());
      return found != function.arrays.end() && found - function.arrays.begin() != element;
    });
  });
}

/// Whether the update cannot be an atomic step for each of its values alone.
bool spans_several_values(const Function &function, const Stage &stage) {
  bool spans = stage.values.size() > function.arrays.size() ||
               (function.arrays.size() > 1 && reads_other_element(function, stage.args, -1));
  for (ptrdiff_t element = 0; element < std::ssize(stage.values); element++) {
    spans = spans || reads_other_element(function, std::span(stage.values).subspan(element, 1), element);
  }
  return spans;
}

/// Whether the guard limits only loops that do not move the point that is stored to.
bool only_ends_reduction(const Nest &nest, const Expr &guard) {
  for (const auto &scheduled : nest.loops.loops()) {
    auto moves = [&](const Expr &arg) {
      return uses_variable(substitute(arg, nest.loops.values()), scheduled.variable);
    };
    if (uses_variable(guard, scheduled.variable) && std::ranges::any_of(nest.stage.args, moves)) {
      return false;
    }
  }
  return true;
}

/// Whether the peak or the weights of an online reduction read one value of an input for a whole row of terms.
bool is_same_for_all_terms(const Expr &read, const Program &program, const Function &function, const Stage &stage) {
  if (function.leader < 0 || (function.role != Following::Peak && function.role != Following::Weights) ||
      read.array()->role != Array::Role::Input) {
    return false;
  }
  // The weights have a Var for each of the leader's RVars.
  ExprSet of_terms;
  for (size_t i = 0; i < program.functions[function.leader].stages[1].reduction.size(); i++) {
    if (function.role == Following::Weights) {
      of_terms.insert(function.variables[i]);
    }
  }
  std::ranges::for_each(stage.reduction, [&](const ReductionVariable &r) { of_terms.insert(r.variable); });
  return !of_terms.empty() && !uses_any(read, of_terms);
}

} // namespace

Stmt StoreBuilder::build(const Nest &nest, const Site &site) const {
  const Function &function = program.functions[nest.function];
  Storage &own = storage[nest.function];
  bool reads_only_outside_kernel = true;
  WindowReads windows(function, nest.stage, nest.loops.values(), analyzer);
  ExprMap<Expr> done;
  auto place_read = [&](const Expr &read) {
    Element element = graph.element_of(read);
    const Site *source = element.function < 0 ? nullptr : storage[element.function].computed_at;
    if (element.function >= 0 && source == nullptr) {
      refuse_compute_level(program, graph, element.function, stage_name(function, nest.stage_index));
    }
    ArrayRef array = element.function < 0 ? read.array() : storage[element.function].arrays[element.index];
    Expr placed = load(array, {indices_of(read).begin(), indices_of(read).end()});
    if (source != nullptr && source->kernel_entry != nullptr) {
      placed = clamped_if_diagonal(placed, element.function, {nest.function, nest.stage_index}, program, graph,
                                   source->kernel_entry->regions);
    }
    if (nest.placement != Placement::InKernel) {
      return placed;
    }
    if (source == nullptr) {
      placed = read_only_if_needed(placed, needs[nest.function], program, nest.stage, *own.computed_at);
    }
    if (source == nullptr || source->kernel_entry == nullptr) {
      source = site.kernel_entry;
    } else {
      reads_only_outside_kernel = false;
    }
    auto within = [&](const Site &outer, const Expr &access) {
      const Box &needed = outer.regions.stages.at(nest.function)[nest.stage_index];
      // With no predicate, the peak and the weights share the read, and so the mask that is made from it.
      if (is_same_for_all_terms(access, program, function, nest.stage)) {
        return clamped_within(access, function, stage_ranges(function, nest.stage, needed));
      }
      const Expr by_address = windows.only_within(access, *read.array(), needed);
      return by_address.defined()
                 ? by_address
                 : read_only_within(access, function, nest.stage, needed, nest.loops.values(), analyzer);
    };
    // A stage covers its own reads, and those of an atomic update must stay the same as its target.
    if (source->kernel_entry != nullptr && element.function != nest.function &&
        has_fixed_bounds(program.functions[element.function])) {
      placed = within(*site.kernel_entry, placed);
    }
    const bool is_in_step =
        element.function >= 0 && function.leader >= 0 && program.functions[element.function].leader == function.leader;
    bool covers_tile = source->kernel_entry != nullptr && (source->depth >= own.computed_at->depth || is_in_step);
    return covers_tile ? placed : within(*source, placed);
  };
  auto place = [&](const Expr &e) {
    auto on_node = [&](const Expr &node) { return node.op() == Op::Load ? place_read(node) : node; };
    Expr placed = rewrite(e, [](const Expr &node) { return node->reads_memory; }, on_node, &done);
    // A point past the edge of its tile reads zeros, which need not meet a requirement.
    placed = rewrite(placed, Op::Require, [&](const Expr &requirement) {
      std::vector<Expr> operands = requirement->operands;
      for (size_t d = 0; d < function.variables.size() && nest.placement == Placement::InKernel; d++) {
        const Interval &needed = site.kernel_entry->regions.stages.at(nest.function)[nest.stage_index][d];
        if (const Expr &own = function.variables[d]; nest.stage.args[d] == own) {
          const Expr at = without_promises(nest.loops.values().at(own));
          operands[0] = operands[0] || at < needed.min || at > needed.max;
        }
      }
      return with_operands(requirement, std::move(operands));
    });
    return substitute(placed, nest.loops.values());
  };
  std::vector<Expr> point(nest.stage.args.size());
  std::vector<Expr> values(nest.stage.values.size());
  std::ranges::transform(nest.stage.args, point.begin(), place);
  std::ranges::transform(nest.stage.values, values.begin(), place);
  std::vector<Expr> conditions = conjuncts(place(nest.stage.predicate));

  bool is_single = values.size() == 1;
  if (nest.placement == Placement::InKernel && is_single && function.stages.size() == 1 && reads_only_outside_kernel &&
      !windows.is_stencil() && is_zero_filled(values[0], analyzer)) {
    own.zero_outside = site.kernel_entry->regions.stages.at(nest.function)[0];
  }
  // The tensor cores take no mask, so the tail that rfactor leaves as a condition is a guard like any other.
  std::vector<Expr> tails = nest.guards.back();
  std::erase_if(conditions, [&](const Expr &condition) {
    const bool moves = is_tail(condition) && !nest.stage.schedule.matmul_loops.empty();
    return moves && (tails.push_back(without(without_likely(condition), Op::PromiseAtMost)), true);
  });
  Expr guard = boolean(true);
  for (const Expr &condition : tails) {
    const bool keeps_points =
        std::ranges::count(nest.guards.back(), condition) == 0 || only_ends_reduction(nest, condition);
    const bool is_harmless = values.size() == own.arrays.size() && conditions.empty() && keeps_points &&
                             add_nothing_past(condition, nest, point, values);
    guard = is_harmless ? guard : guard && likely(condition);
  }
  if (!is_true(guard) && conditions.empty() && mask_online_term(guard, nest, site, values[0])) {
    guard = boolean(true);
  }
  const bool is_one_step = nest.stage.schedule.atomic && spans_several_values(function, nest.stage);
  Stmt body = make_stores(own.arrays, point, values, nest.stage.schedule.atomic && !is_one_step, program.symbols);
  if (is_one_step && std::ranges::count(nest.stage.schedule.loops, LoopKind::Parallel, &Loop::kind) > 0) {
    // A scatter touches several points, and so does a step that reads where it is to store. Those share one lock.
    const bool has_one_point =
        values.size() == own.arrays.size() && !reads_other_element(function, nest.stage.args, -1);
    const Expr key = has_one_point ? address(own.arrays[0], point) : constant(Handle(), 0);
    auto call = [&](Intrinsic which) { return intrinsic(which, Int(32), {key}, program.symbols.next_id()); };
    // As one statement, which a vectorized loop then runs a lane at a time.
    body = If{equal(call(Intrinsic::Lock), 0), block({body, Evaluate{call(Intrinsic::Unlock)}})};
  }
  for (size_t i = conditions.size(); i-- > 0;) {
    body = If{conditions[i], body};
  }
  return guarded(guard, body);
}

bool StoreBuilder::mask_online_term(const Expr &guard, const Nest &nest, const Site &site, Expr &value) const {
  const Function &function = program.functions[nest.function];
  if (function.leader < 0 || nest.placement != Placement::InKernel) {
    return false;
  }
  const bool is_weight = function.role == Following::Weights && function.schedule.memory == MemoryType::Register;
  const bool is_peak = function.role == Following::Peak && value.op() == Op::Max && value.type().is_float() &&
                       !nest.stage.reduction.empty() && only_ends_reduction(nest, guard) &&
                       !program.functions[function.leader].stages[1].schedule.matmul_loops.empty();
  if (!is_weight && !is_peak) {
    return false;
  }
  // A read that is the same for all the terms, as a row's limit is, is needed whenever any step runs.
  ExprSet of_terms;
  std::ranges::for_each(nest.loops.loops(), [&](const auto &each) { of_terms.insert(each.variable); });
  for (const Site *outer = &site; outer != storage[function.leader].computed_at; outer = outer->parent) {
    if (outer->variable.defined()) {
      of_terms.insert(outer->variable);
    }
  }
  std::erase_if(of_terms, [&](const Expr &variable) { return !uses_variable(guard, variable); });
  const auto if_inside = [&](const Expr &read) {
    const auto owner = owners.find(read->entity->id);
    const bool is_in_tile =
        owner != owners.end() && program.functions[owner->second].schedule.memory == MemoryType::Register;
    return is_in_tile || !uses_any(read, of_terms) ? read : only_where(read, guard);
  };
  value = rewrite(value, Op::Load, if_inside);
  // The peak and the weights mask a term alike, so that it is done once.
  const auto masked = [&](const Expr &term) { return select(guard, term, type_min(term.type())); };
  if (is_peak) {
    const bool is_old_first = value[0].op() == Op::Load && value[0].array() == storage[nest.function].arrays[0];
    value = max(value[is_old_first ? 0 : 1], masked(value[is_old_first ? 1 : 0]));
    return true;
  }
  const Expr term = term_of_fused_exponential(value);
  value = term.defined() ? rewrite(value, term.op(), [&](const Expr &e) { return e == term ? masked(e) : e; })
                         : select(guard, value, constant(value.type(), 0));
  // Weights that are zero past the end spare all their readers a guard.
  storage[nest.function].zero_outside = site.kernel_entry->regions.stages.at(nest.function)[0];
  return true;
}

bool StoreBuilder::add_nothing_past(const Expr &guard, const Nest &nest, const std::vector<Expr> &point,
                                    std::vector<Expr> &values) const {
  auto storage_of = [&](const Expr &read) -> const Storage * {
    auto owner = owners.find(read->entity->id);
    return owner == owners.end() || storage[owner->second].computed_at->kernel_entry == nullptr
               ? nullptr
               : &storage[owner->second];
  };
  auto staged_region = [&](const Expr &read) -> const Box * {
    const Storage *staged = storage_of(read);
    return staged == nullptr ? nullptr : &staged->computed_at->regions.stages.at(owners.at(read->entity->id)).back();
  };
  auto filled_region = [&](const Expr &read) -> const Box * {
    const Storage *staged = storage_of(read);
    return staged != nullptr && staged->zero_outside ? &*staged->zero_outside : nullptr;
  };
  const std::vector<std::string> &tile = nest.stage.schedule.matmul_loops;
  const auto name_of = [](const auto &each) { return each.loop.name; };
  const Expr depth = tile.empty() ? Expr() : std::ranges::find(nest.loops.loops(), tile[0], name_of)->variable;
  const PastTheEnd end{guard, staged_region, filled_region, analyzer, depth};
  std::vector<Expr> unguarded;
  unguarded.reserve(values.size());
  for (size_t i = 0; i < values.size(); i++) {
    unguarded.push_back(end.without_guard(load(storage[nest.function].arrays[i], point), values[i]));
  }
  if (!std::ranges::all_of(unguarded, &Expr::defined)) {
    return false;
  }
  values = std::move(unguarded);
  return true;
}

} // namespace sylvite::ir
