#include "lang/schedule/loop_editor.h"

#include <algorithm>

#include "lang/algorithm/scatter.h"
#include "lang/program/limits.h"
#include "lang/schedule/associativity.h"
#include "lang/schedule/races.h"

namespace sylvite::ir {

namespace {

template <class Range, class Value>
bool has(const Range &range, const Value &value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

bool overlap(const std::set<std::string> &a, const std::set<std::string> &b) {
  return std::any_of(a.begin(), a.end(), [&](const std::string &name) { return b.contains(name); });
}

bool is_concurrent(LoopKind kind) {
  return kind != LoopKind::Serial && kind != LoopKind::Unrolled;
}

void apply(const Split &split, std::map<std::string, LoopFacts> &facts) {
  const auto take = [&](const std::string &name) { return std::move(facts.extract(name).mapped()); };
  if (split.kind == Split::Kind::Fuse) {
    LoopFacts fused = take(split.inner);
    const LoopFacts outer = take(split.outer);
    fused.origins.insert(outer.origins.begin(), outer.origins.end());
    // Past the end of the fused loop, only the outer one is out of range.
    fused.is_inner = outer.is_inner;
    const bool is_known = fused.extent && outer.extent && std::max(*fused.extent, *outer.extent) <= INT32_MAX;
    fused.extent = is_known ? std::optional(*fused.extent * *outer.extent) : std::nullopt;
    facts[split.whole] = std::move(fused);
    return;
  }
  LoopFacts outer = take(split.whole);
  outer.is_inner = outer.is_inner || split.reverses;
  if (split.kind == Split::Kind::Split) {
    const std::optional<int64_t> factor = as_int(split.factor);
    facts[split.inner] = {outer.origins, true, factor};
    outer.extent = outer.extent && factor ? std::optional((*outer.extent + *factor - 1) / *factor) : std::nullopt;
  }
  facts[split.outer] = std::move(outer);
}

} // namespace

std::map<std::string, LoopFacts> loop_facts(const FuncContents &func, const Definition &definition,
                                            const std::vector<Split> &splits) {
  std::map<std::string, LoopFacts> facts;
  for (const Loop &loop : default_loops(func, definition)) {
    facts[loop.name].origins = {loop.name};
  }
  // Its extra iterations would repeat the whole stage.
  facts[outermost_loop] = {{outermost_loop}, true, 1};
  for (const Split &split : splits) {
    apply(split, facts);
  }
  return facts;
}

std::vector<std::string> ordered_loops(const FuncContents &func, const Definition &definition,
                                       const StageSchedule &schedule) {
  std::vector<std::string> names;
  if (definition.reduction.empty()) {
    return names;
  }
  const std::map<std::string, LoopFacts> facts = loop_facts(func, definition, schedule.splits);
  for (const Loop &loop : schedule.loops) {
    if (loop.is_reduction && overlap(facts.at(loop.name).origins, ordered_rvars(func, definition))) {
      names.push_back(loop.name);
    }
  }
  return names;
}

LoopEditor::LoopEditor(const sylvite::Stage &stage, const char *directive)
    : func_(*Access::func(stage)), definition_(*Access::definition(stage)), directive_(directive),
      schedule_(definition_.schedule), is_vouched_for_(definition_.is_vouched_for) {
  if (func_.role) {
    refuse("it runs online in the loops of ", leader_of(func_).name, ", and has none of its own. Schedule those.");
  }
}

std::vector<Loop>::iterator LoopEditor::position(const std::string &name) {
  return std::find_if(schedule_.loops.begin(), schedule_.loops.end(),
                      [&](const Loop &loop) { return loop.name == name; });
}

Loop &LoopEditor::loop(const VarOrRVar &var) {
  const auto found = position(var.name());
  if (found == schedule_.loops.end()) {
    const bool may_mean_update = !is_update() && var.is_rvar && func_.definitions.size() > 1;
    refuse("there is no loop ", var.name(), ". The loops are: ", join(loop_names(schedule_)), ".",
           may_mean_update ? " An RVar belongs to an update: try " + func_.name + ".update()." : "");
  }
  return *found;
}

std::vector<std::string> LoopEditor::distinct_loops(const std::vector<VarOrRVar> &vars) {
  std::vector<std::string> names;
  for (const VarOrRVar &var : vars) {
    if (has(names, loop(var).name)) {
      refuse("the loop ", var.name(), " is named twice.");
    }
    names.push_back(var.name());
  }
  return names;
}

void LoopEditor::check_replaceable(const VarOrRVar &var) {
  const std::string &name = loop(var).name;
  const bool is_copied = has(schedule_.copy_loops, name);
  if (is_copied || has(schedule_.matmul_loops, name)) {
    refuse("the loop ", name, " has been handed to ", is_copied ? "gpu_copy" : "tile_matmul",
           ". Arrange the loops before that.");
  }
}

void LoopEditor::check_new_name(const VarOrRVar &var, const std::vector<VarOrRVar> &replaced) {
  const bool is_freed =
      std::any_of(replaced.begin(), replaced.end(), [&](const VarOrRVar &old) { return old.name() == var.name(); });
  if (!is_freed && position(var.name()) != schedule_.loops.end()) {
    refuse("the name ", var.name(), " is already taken. The loops are: ", join(loop_names(schedule_)),
           ". Use a new Var.");
  }
}

void LoopEditor::check_same_sort(const VarOrRVar &old, const VarOrRVar &made) const {
  if (old.is_rvar != made.is_rvar) {
    refuse(old.name(), " is ", old.is_rvar ? "an RVar" : "a Var", ", so ", made.name(), " must be one too.");
  }
}

void LoopEditor::check_tail(const Loop &whole, const Expr &factor, TailStrategy tail) const {
  if (tail == TailStrategy::Auto || tail == TailStrategy::GuardWithIf || tail == TailStrategy::Predicate) {
    return;
  }
  if (whole.is_reduction) {
    refuse(whole.name, " is an RVar, and ", tail,
           " would change which points it covers. Use GuardWithIf or Predicate.");
  }
  if (tail == TailStrategy::ShiftInwards && is_update()) {
    refuse("ShiftInwards would update some points of ", whole.name,
           " twice. Use GuardWithIf, RoundUp or ShiftInwardsAndBlend.");
  }
  const LoopFacts facts = loop_facts(func_, definition_, schedule_.splits).at(whole.name);
  const bool divides = facts.extent && as_int(factor) && *facts.extent % *as_int(factor) == 0;
  const bool stores_past_end = tail == TailStrategy::PredicateLoads || (tail == TailStrategy::RoundUp && is_update());
  if (stores_past_end && facts.is_inner && !divides) {
    refuse(whole.name, " comes from the inner loop of a split, so ", tail,
           " would store again to points of the next piece. Use GuardWithIf, or a factor that divides its extent.");
  }
}

void LoopEditor::split(const VarOrRVar &old, const VarOrRVar &outer, const VarOrRVar &inner,
                       const sylvite::Expr &factor, TailStrategy tail) {
  check_replaceable(old);
  if (outer.name() == inner.name()) {
    refuse("the outer and the inner loop are both called ", outer.name(), ".");
  }
  for (const VarOrRVar *made : {&outer, &inner}) {
    check_new_name(*made, {old});
    check_same_sort(old, *made);
  }
  const Expr size =
      uniform_int(factor, concat(stage_name(func_, definition_), ".", directive_, ": the factor for ", old.name()));
  if (as_int(size).value_or(1) <= 0) {
    refuse("the factor for ", old.name(), " must be positive, but is ", size, ".");
  }
  check_tail(loop(old), size, tail);

  schedule_.splits.push_back({Split::Kind::Split, old.name(), outer.name(), inner.name(), size, tail});
  const auto place = position(old.name());
  Loop outer_loop = *place;
  outer_loop.name = outer.name();
  place->name = inner.name();
  schedule_.loops.insert(place + 1, std::move(outer_loop));
}

VarOrRVar LoopEditor::split_off(const VarOrRVar &var, const sylvite::Expr &factor, TailStrategy tail) {
  VarOrRVar inner(concat(var.name(), "$i", schedule_.splits.size()), var.is_rvar);
  split(var, var, inner, factor, tail);
  return inner;
}

void LoopEditor::fuse(const VarOrRVar &inner, const VarOrRVar &outer, const VarOrRVar &fused) {
  distinct_loops({inner, outer});
  check_replaceable(inner);
  check_replaceable(outer);
  check_new_name(fused, {inner, outer});
  const bool is_reduction = loop(inner).is_reduction || loop(outer).is_reduction;
  if (is_reduction && !fused.is_rvar) {
    refuse("one of ", inner.name(), " and ", outer.name(), " is an RVar, so ", fused.name(), " must be one too.");
  }

  // The outer loop moves to just outside the inner one.
  const std::vector<std::string> before = ordered_loops(func_, definition_, schedule_);
  const Loop moved = loop(outer);
  schedule_.loops.erase(position(moved.name));
  schedule_.loops.insert(position(inner.name()) + 1, moved);
  check_order_kept(before, ordered_loops(func_, definition_, schedule_));

  schedule_.loops.erase(position(moved.name));
  schedule_.splits.push_back({Split::Kind::Fuse, fused.name(), outer.name(), inner.name(), {}});
  Loop &result = loop(inner);
  result.name = fused.name();
  result.is_reduction = is_reduction;
}

void LoopEditor::rename(const VarOrRVar &old_name, const VarOrRVar &new_name) {
  check_replaceable(old_name);
  check_new_name(new_name, {old_name});
  check_same_sort(old_name, new_name);
  schedule_.splits.push_back({Split::Kind::Rename, old_name.name(), new_name.name(), {}, {}});
  loop(old_name).name = new_name.name();
}

void LoopEditor::reorder(const std::vector<VarOrRVar> &vars) {
  const std::vector<std::string> names = distinct_loops(vars);
  const std::vector<std::string> before = ordered_loops(func_, definition_, schedule_);
  std::vector<Loop> reordered = schedule_.loops;
  auto next = vars.begin();
  for (Loop &place : reordered) {
    if (has(names, place.name)) {
      place = loop(*next++);
    }
  }
  schedule_.loops = std::move(reordered);
  check_order_kept(before, ordered_loops(func_, definition_, schedule_));
}

void LoopEditor::tile(const std::vector<VarOrRVar> &old, const std::vector<VarOrRVar> &outers,
                      const std::vector<VarOrRVar> &inners, const std::vector<sylvite::Expr> &factors,
                      const std::vector<TailStrategy> &tails) {
  if (outers.size() != old.size() || inners.size() != old.size() || factors.size() != old.size() ||
      tails.size() != old.size()) {
    refuse("the lists of loops, factors and tail strategies must all be as long as the first, which has ", old.size(),
           ".");
  }
  for (size_t i = 0; i < old.size(); i++) {
    split(old[i], outers[i], inners[i], factors[i], tails[i]);
  }
  std::vector<VarOrRVar> order = inners;
  order.insert(order.end(), outers.begin(), outers.end());
  reorder(order);
}

void LoopEditor::set_kind(const std::vector<VarOrRVar> &vars, LoopKind kind) {
  for (const std::string &name : distinct_loops(vars)) {
    position(name)->kind = kind;
  }
}

bool LoopEditor::commutes() const {
  if (is_vouched_for_) {
    return true;
  }
  const std::optional<Fold> fold = find_fold(func_, definition_);
  return fold && fold->is_commutative;
}

void LoopEditor::check_order_kept(const std::vector<std::string> &before, const std::vector<std::string> &after) const {
  const auto [was, is] = std::mismatch(before.begin(), before.end(), after.begin());
  if (was != before.end() && !schedule_.allow_race_conditions && !commutes()) {
    refuse("moving ", *is, " inside ", *was,
           " could change the result, because this update is not known to be commutative and associative. "
           "Keep the order of these RVars, or call allow_race_conditions() first if it does not matter.");
  }
}

void LoopEditor::check_concurrency() const {
  const auto runs_concurrently = [&](const Loop &loop) {
    const bool is_copied =
        schedule_.copy.requested && (schedule_.copy_loops.empty() || has(schedule_.copy_loops, loop.name));
    const bool is_matmul_side = has(schedule_.matmul_loops, loop.name) && loop.name != schedule_.matmul_loops[0];
    return loop.is_reduction && (is_concurrent(loop.kind) || is_copied || is_matmul_side);
  };
  if (schedule_.allow_race_conditions ||
      std::none_of(schedule_.loops.begin(), schedule_.loops.end(), runs_concurrently)) {
    return;
  }
  const std::vector<std::string> ordered = ordered_loops(func_, definition_, schedule_);
  for (const Loop &loop : schedule_.loops) {
    if (!runs_concurrently(loop) || !has(ordered, loop.name)) {
      continue;
    }
    if (!schedule_.atomic) {
      refuse("the iterations of the RVar ", loop.name, " may race, because two of them may touch one point of ",
             func_.name,
             ". Call atomic() first, split the reduction with rfactor(), or call allow_race_conditions() if they never "
             "do.");
    }
    if (!commutes()) {
      refuse("the iterations of the RVar ", loop.name,
             " would run in any order, and atomic() cannot prove this update commutative and associative. "
             "Use rfactor(), or atomic(true) if the order does not matter.");
    }
  }
}

/// A GPU updates one value at a time. The host takes a lock for a step that spans several.
void LoopEditor::check_atomic() const {
  if (std::ranges::none_of(schedule_.loops, [](const Loop &loop) { return is_gpu_loop(loop.kind); })) {
    return;
  }
  if (is_scatter(func_, definition_)) {
    refuse("an update that scatters to several points cannot be one atomic step on a GPU. Write an update for each "
           "point.");
  }
  for (size_t element = 0; element < definition_.values.size(); element++) {
    Definition alone;
    alone.values = {definition_.values[element]};
    alone.args = func_.types.size() > 1 ? definition_.args : alone.args;
    for (const Expr &read : self_reads(func_, alone)) {
      if (read->payload != element) {
        refuse("tuple element ", element, " depends on element ", read->payload,
               ", and on a GPU each is updated in an atomic step of its own. ",
               find_fold(func_, definition_) ? "Use rfactor() instead."
                                             : "Give each element a reduction of its own, or keep the loop serial.");
      }
    }
  }
}

void LoopEditor::commit() {
  if (schedule_.splits.size() > limits::splits) {
    refuse("the limit is ", limits::splits, " splits, fuses and renames of one stage.");
  }
  if (schedule_.atomic) {
    check_atomic();
  }
  check_concurrency();
  definition_.schedule = std::move(schedule_);
  definition_.is_vouched_for = is_vouched_for_;
  definition_.is_scheduled = true;
  func_.edits.note();
}

} // namespace sylvite::ir
