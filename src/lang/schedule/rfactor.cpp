// Stage::rfactor: turns some RVars of an associative update into dimensions of a new Func of partial results.
#include "lang/schedule/rfactor.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/online/factor_online.h"
#include "lang/program/parameter.h"
#include "lang/schedule/associativity.h"
#include "lang/schedule/loop_editor.h"

namespace sylvite {

namespace ir {
namespace {

/// A buffer's extent is never negative. Left plain, it shows that a fused RVar keeps pace with that buffer's fused
/// Vars.
Expr count_of(const Expr &extent) {
  const auto *argument = extent.op() == Op::Variable ? entity_as<ParameterVariable>(extent) : nullptr;
  return argument != nullptr && argument->field == Field::Extent ? extent : max(extent, 0);
}

class Factoring {
public:
  Factoring(const sylvite::Stage &stage, const std::vector<std::pair<RVar, Var>> &preserved, const char *directive)
      : func_(*Access::func(stage)), original_(*Access::definition(stage)), editor_(stage, directive),
        update_(original_) {
    if (!editor_.is_update()) {
      editor_.refuse("this is a pure definition. Call it on a reduction, through update().");
    }
    if (original_.schedule.copy.requested || !original_.schedule.matmul_loops.empty()) {
      editor_.refuse("its loops have been handed to gpu_copy or tile_matmul. Call rfactor first, and schedule the Func "
                     "that it returns.");
    }

    for (const auto &[rvar, var] : preserved) {
      add_dimension(rvar, var);
    }
    std::optional<Fold> fold = find_fold(func_, original_);
    if (!fold) {
      editor_.refuse(
          "this update is not known to be associative. It must read ", func_.name,
          " only at the point that it stores, and combine that with +, *, min, max, a logical or bitwise "
          "operator, or a select as in argmin. For floats, that select must take the new value where a comparison "
          "holds, as in select(new > old, new, old), since the other way round a NaN makes the order matter.");
    }
    fold_ = std::move(*fold);
    check_order();
    record_whether_any_ran();
    for (const auto &[variable, min, extent] : original_.reduction) {
      ranges_[variable->entity->name] = {variable, min, extent};
    }
    for (const Split &split : original_.schedule.splits) {
      apply(split);
    }
    check_names();
  }

  Func run() {
    const std::shared_ptr<FuncContents> partial = make_func(func_.name + "_intm");
    define_partial_results(*partial);
    merge(*partial, !positions_.empty());
    return handle_to(*partial);
  }

  void run(Callback<std::shared_ptr<FuncContents>(const Partials &)> reduce) {
    const std::shared_ptr<FuncContents> partial = make_func(func_.name + "_intm");
    define_partial_results(*partial);
    const std::shared_ptr<FuncContents> reduced =
        reduce({*partial, [this](const Values &earlier, const Values &later) { return combine(earlier, later); }});
    add_rvar(preserved_[0], 0, 1);
    merge(*reduced, false);
  }

private:
  void add_dimension(const RVar &rvar, const Var &var) {
    if (!editor_.loop(rvar).is_reduction) {
      editor_.refuse("the loop ", rvar.name(), " does not come from an RVar.");
    }
    if (!var_for_.emplace(rvar.name(), unwrap(var)).second) {
      editor_.refuse("the loop ", rvar.name(), " is named twice.");
    }
    preserved_.push_back(rvar.name());
  }

  /// Without commutativity, each partial result must cover consecutive iterations, or know its position.
  void check_order() {
    if (fold_.is_commutative || original_.is_vouched_for || original_.schedule.allow_race_conditions) {
      return;
    }
    const std::vector<std::string> ordered = ordered_loops(func_, original_, original_.schedule);
    for (size_t i = 0; i + 1 < ordered.size(); i++) {
      if (var_for_.contains(ordered[i]) && !var_for_.contains(ordered[i + 1])) {
        if (fold_.contest) {
          record_positions();
          return;
        }
        editor_.refuse(
            "keeping ", ordered[i], " but not ", ordered[i + 1],
            ", which is outside it, could change the result, because this update is not commutative. "
            "Keep the outermost RVars, or call allow_race_conditions() first if their order does not matter.");
      }
    }
  }

  Expr is_contest_won() const {
    Values holder;
    for (size_t i = 0; i < func_.types.size(); i++) {
      holder.push_back(call_func(&func_, func_, update_.args, i));
    }
    return fold_.contest->is_won_by(fold_.contest->challenger, holder);
  }

  /// Gives each partial result of a contest more elements: the RVars at which it was won, innermost first.
  void record_positions() {
    const Expr is_won = is_contest_won();
    for (const ReductionVariable &rvar : original_.reduction) {
      positions_.push_back(update_.values.size());
      const Expr old = make_node(Op::Reference, Int(32), original_.args, positions_.back(), func_.relative);
      update_.values.push_back(select(is_won, rvar.variable, old));
      fold_.identities.emplace_back(0);
    }
  }

  /// Where the identities could be mistaken for a result, one more element says whether any iteration ran.
  void record_whether_any_ran() {
    if (fold_.identities_are_neutral) {
      return;
    }
    // A NaN does not count, unless it is the key that stays.
    const std::optional<Contest> &contest = fold_.contest;
    const bool skips_nan =
        contest && contest->challenger.type().is_float() && update_.values[contest->key].op() == Op::Select;
    const Expr old = make_node(Op::Reference, Bool(), update_.args, update_.values.size(), func_.relative);
    update_.values.push_back(skips_nan ? select(is_contest_won(), boolean(true), old) : boolean(true));
  }

  /// Whether one partial result of a contest beats another, by its key or else by its position.
  Expr beats(Callback<Expr(size_t)> rival, Callback<Expr(size_t)> own) const {
    const Contest &contest = *fold_.contest;
    Expr wins = boolean(false);
    for (const size_t i : positions_) {
      wins =
          (contest.challenger_wins_ties ? own(i) < rival(i) : rival(i) < own(i)) || (equal(own(i), rival(i)) && wins);
    }
    const size_t key = contest.key;
    wins = contest.is_better(rival(key), own(key)) || (!contest.is_better(own(key), rival(key)) && wins);
    if (const std::optional<size_t> place = contest.vacancy) {
      wins = not_equal(rival(*place), Contest::vacant) && (equal(own(*place), Contest::vacant) || wins);
    }
    // A NaN that a min or a max keeps must reach the total.
    const bool keeps_nan = own(key).type().is_float() && !contest.nan_wins;
    return keeps_nan ? equal(own(key), own(key)) && (not_equal(rival(key), rival(key)) || wins) : wins;
  }

  Values combine(const Values &earlier, const Values &later) const {
    Values both = positions_.empty() ? fold_.combine(earlier, later) : Values();
    for (size_t i = 0; i < update_.values.size() && !positions_.empty(); i++) {
      const Expr wins = beats([&](size_t j) { return later[j]; }, [&](size_t j) { return earlier[j]; });
      both.push_back(select(wins, later[i], earlier[i]));
    }
    if (!fold_.identities_are_neutral) {
      both.resize(earlier.size(), boolean(true));
      for (size_t i = 0; i < both.size(); i++) {
        both[i] = select(later.back(), select(earlier.back(), both[i], later[i]), earlier[i]);
      }
    }
    return both;
  }

  /// A Func that says whether another partial result beats this one.
  std::shared_ptr<FuncContents> define_losers(const FuncContents &partial) const {
    const std::vector<Expr> point = extended(func_.variables, true);
    const auto own = [&](size_t i) { return call_func(nullptr, partial, point, i); };
    const auto rival = [&](size_t i) { return call_func(nullptr, partial, extended(func_.variables, false), i); };
    const Expr wins = beats(rival, own);

    std::shared_ptr<FuncContents> losers = make_func(partial.name + "_loses");
    define(*losers, point, {boolean(false)});
    const Expr exists = fold_.identities_are_neutral ? boolean(true) : rival(partial.types.size() - 1);
    define(*losers, point, {call_func(nullptr, *losers, point, 0) || (exists && wins)},
           make_domain(losers->name, rvars(true), boolean(true)));
    return losers;
  }

  /// The new Vars, and the dimensions that become pure in the merge, need loops with names of their own.
  void check_names() const {
    std::set<std::string> taken{outermost_loop};
    for (const Split &split : pure_splits_) {
      taken.insert({split.whole, split.outer, split.inner});
    }
    for (const auto &[name, range] : ranges_) {
      taken.insert(name);
    }
    const auto claim = [&](const Expr &variable) {
      if (!taken.insert(variable->entity->name).second) {
        editor_.refuse("the name ", variable, " is already taken by a dimension or a loop. Use a new Var.");
      }
    };
    for (size_t d = 0; d < func_.variables.size(); d++) {
      if (original_.args[d] == func_.variables[d]) {
        taken.insert(func_.variables[d]->entity->name);
      } else {
        claim(func_.variables[d]);
      }
    }
    for (const std::string &name : preserved_) {
      claim(var_for_.at(name));
    }
  }

  ReductionVariable take(const std::string &name) { return std::move(ranges_.extract(name).mapped()); }

  Expr add_rvar(const std::string &name, const Expr &min, const Expr &extent) {
    const std::optional<int64_t> known = constant_int(extent);
    return (ranges_[name] = {bare_rvar(name), min, known ? Expr(static_cast<int>(*known)) : extent}).variable;
  }

  void replace(const ExprMap<Expr> &values) {
    for_each_part(update_, [&](Expr &part) { part = substitute(part, values); });
  }

  /// Writes a split of RVars into the update itself, so that each loop is an RVar.
  void apply(const Split &split) {
    if (split.kind == Split::Kind::Fuse) {
      apply_fuse(split);
    } else if (!ranges_.contains(split.whole)) {
      pure_splits_.push_back(split);
    } else if (const ReductionVariable whole = take(split.whole); split.kind == Split::Kind::Rename) {
      replace({{whole.variable, add_rvar(split.outer, whole.min, whole.extent)}});
    } else {
      apply_split(split, whole);
    }
  }

  void apply_split(const Split &split, const ReductionVariable &whole) {
    const Expr outer = add_rvar(split.outer, 0, ceil_div(whole.extent, split.factor));
    const Expr value = outer * split.factor + add_rvar(split.inner, 0, split.factor) + whole.min;
    if (constant_int(whole.extent % split.factor) == 0) {
      replace({{whole.variable, value}});
      return;
    }
    // The values are computed only under the guard, but the predicate is computed beside it.
    const Expr last = whole.min + whole.extent - 1;
    Expr predicate = likely(value <= last);
    for (const Expr &part : conjuncts(update_.predicate)) {
      predicate = predicate && substitute(part, {{whole.variable, part->reads_memory ? min(value, last) : value}});
    }
    replace({{whole.variable, make_node(Op::PromiseAtMost, Int(32), {value, last})}});
    update_.predicate = predicate;
  }

  void apply_fuse(const Split &split) {
    if (ranges_.contains(split.inner) != ranges_.contains(split.outer)) {
      editor_.refuse("the loop ", split.whole, " fuses a Var with an RVar. Call rfactor before that.");
    }
    if (!ranges_.contains(split.inner)) {
      pure_splits_.push_back(split);
      return;
    }
    const ReductionVariable inner = take(split.inner);
    const ReductionVariable outer = take(split.outer);
    const Expr fused = add_rvar(split.whole, 0, count_of(inner.extent) * count_of(outer.extent));
    replace({{inner.variable, fused % inner.extent + inner.min},
             {outer.variable, outer_of_fused(fused, inner.extent, outer.extent) + outer.min}});
  }

  /// The RVars that are preserved, or the others, innermost first.
  std::vector<ReductionVariable> rvars(bool preserved) const {
    std::vector<ReductionVariable> found;
    for (const Loop &loop : original_.schedule.loops) {
      if (loop.is_reduction && var_for_.contains(loop.name) == preserved) {
        found.push_back(ranges_.at(loop.name));
      }
    }
    return found;
  }

  /// `coordinates`, and then a coordinate for each preserved RVar: its Var, or the RVar itself.
  std::vector<Expr> extended(std::vector<Expr> coordinates, bool by_vars) const {
    for (const std::string &name : preserved_) {
      coordinates.push_back(by_vars ? var_for_.at(name) : bare_rvar(name));
    }
    return coordinates;
  }

  void define_partial_results(FuncContents &partial) {
    std::vector<Expr> starts = fold_.identities;
    if (!fold_.identities_are_neutral) {
      starts.push_back(boolean(false));
    }
    define(partial, extended(func_.variables, true), std::move(starts));
    std::copy(func_.schedule.storage_order.begin(), func_.schedule.storage_order.end(),
              partial.schedule.storage_order.begin());

    for (const auto &[name, variable] : var_for_) {
      replace({{bare_rvar(name), variable}});
    }
    for_each_part(update_, [&](Expr &part) {
      part = rewrite(part, Op::Reference, [&](const Expr &read) {
        const FuncContents *callee = callee_of(read);
        if (callee == &func_) {
          return call_func(nullptr, partial, extended(read->operands, true), read->payload);
        }
        return callee != nullptr ? call_func(nullptr, *callee, read->operands, read->payload) : read;
      });
    });
    Definition &update = define(partial, extended(update_.args, true), update_.values,
                                make_domain(partial.name, rvars(false), update_.predicate));
    update.is_vouched_for = original_.is_vouched_for;
    update.online.support = update_.online.support;
    update.schedule = original_.schedule;
    update.schedule.splits = pure_splits_;
    for (Loop &loop : update.schedule.loops) {
      if (const auto preserved = var_for_.find(loop.name); preserved != var_for_.end()) {
        loop.name = preserved->second->entity->name;
        loop.is_reduction = false;
      }
    }
    partial.frozen_because = "it holds the partial results of an rfactor";
  }

  void merge(const FuncContents &partial, bool skips_losers) {
    std::vector<Loop> loops;
    for (Loop loop : original_.schedule.loops) {
      // The iterations of a preserved RVar now all update one point.
      loop.kind = loop.is_reduction && loop.kind != LoopKind::Unrolled ? LoopKind::Serial : loop.kind;
      if (!loop.is_reduction || var_for_.contains(loop.name)) {
        loops.push_back(std::move(loop));
      }
    }
    auto place = std::find_if(loops.begin(), loops.end(), [](const Loop &loop) { return loop.name == outermost_loop; });
    std::vector<Expr> totals;
    std::vector<Expr> parts;
    for (size_t d = 0; d < func_.variables.size(); d++) {
      if (original_.args[d] != func_.variables[d]) {
        place = loops.insert(place, {.name = func_.variables[d]->entity->name}) + 1;
      }
    }
    for (size_t i = 0; i < partial.types.size(); i++) {
      parts.push_back(call_func(&func_, partial, extended(func_.variables, false), i));
      if (i < func_.types.size()) {
        totals.push_back(call_func(&func_, func_, func_.variables, i));
      }
    }
    original_.reduction = rvars(true);
    original_.args = func_.variables;
    original_.values = fold_.combine(totals, parts);
    original_.predicate = fold_.identities_are_neutral ? boolean(true) : parts.back();
    if (skips_losers) {
      original_.predicate =
          original_.predicate && !call_func(&func_, *define_losers(partial), extended(func_.variables, false), 0);
    }
    original_.schedule.splits = pure_splits_;
    original_.schedule.loops = std::move(loops);
    original_.schedule.allow_race_conditions = false;
    original_.is_scheduled = true;
    original_.domain.reset();
    original_.ordered.reset();
    func_.edits.note();
  }

  FuncContents &func_;
  Definition &original_;
  LoopEditor editor_;
  Fold fold_;
  /// The original, on its way to becoming the update of the partial results.
  Definition update_;
  std::vector<std::string> preserved_;
  std::map<std::string, Expr> var_for_;
  std::map<std::string, ReductionVariable> ranges_;
  std::vector<Split> pure_splits_;
  /// The elements that `record_positions` added.
  std::vector<size_t> positions_;
};

} // namespace

void factor_and_reduce(const sylvite::Stage &stage, const char *directive, const RVar &r, const Var &var,
                       Callback<std::shared_ptr<FuncContents>(const Partials &)> reduce) {
  if (Access::definition(stage)->schedule.online_loop.empty()) {
    Factoring(stage, {{r, var}}, directive).run(reduce);
  } else {
    factor_online(stage, directive, {{r, var}}, &reduce);
  }
}

void check_factoring(const sylvite::Stage &stage, const char *directive,
                     const std::vector<std::pair<RVar, Var>> &preserved) {
  const Factoring checked(stage, preserved, directive);
}

Func factor_plainly(const sylvite::Stage &stage, const char *directive,
                    const std::vector<std::pair<RVar, Var>> &preserved) {
  return Factoring(stage, preserved, directive).run();
}

} // namespace ir

Func Stage::rfactor(const std::vector<std::pair<RVar, Var>> &preserved) {
  return definition_->schedule.online_loop.empty() ? ir::factor_plainly(*this, "rfactor", preserved)
                                                   : ir::factor_online(*this, "rfactor", preserved);
}

Func Stage::rfactor(const RVar &r, const Var &v) {
  return rfactor({{r, v}});
}

} // namespace sylvite
