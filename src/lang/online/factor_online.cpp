#include "lang/online/factor_online.h"

#include <algorithm>

#include "ir/traverse.h"
#include "lang/online/group.h"
#include "lang/online/terms.h"
#include "lang/schedule/associativity.h"
#include "lang/schedule/loop_editor.h"

namespace sylvite::ir {

namespace {

class OnlineFactoring {
public:
  OnlineFactoring(const sylvite::Stage &stage, const char *directive,
                  const std::vector<std::pair<RVar, Var>> &preserved, bool has_tree)
      : leader_(*Access::func(stage)), update_(*Access::definition(stage)), directive_(directive),
        preserved_(preserved), step_(update_.schedule.online_loop), reductions_(reductions_of(leader_)) {
    const LoopEditor editor(stage, directive);
    check_factoring(stage, directive, preserved);
    if (std::ranges::any_of(preserved, [&](const auto &pair) { return pair.first.name() == step_; })) {
      editor.refuse(step_,
                    " is the loop that online steps in, which each partial result needs for itself. Split it, and "
                    "give this the other half.");
    }
    if (!update_.specializations.empty() || &update_ != online_update(leader_) || leader_.global_wrapper != nullptr) {
      editor.refuse("an online update is factored before it is specialized or wrapped.");
    }
    for (const auto &[func, update] : reductions_) {
      const std::optional<Fold> fold = find_fold(*func, *update);
      if (!fold || !fold->is_commutative || !fold->identities_are_neutral || func->types.size() > 1) {
        editor.refuse(func->name, " runs online with it, and is not one value under +, *, min, max or the like.");
      }
      if (has_tree && func->variables != leader_.variables) {
        editor.refuse(func->name, " runs online with it, but has other dimensions. Use rfactor.");
      }
      folds_.push_back(*fold);
    }
  }

  Func factor(const Callback<std::shared_ptr<FuncContents>(const Partials &)> *reduce) {
    remove_centre(leader_);
    const StageSchedule over_rvars = schedule_of_rvars();
    for (const auto &[func, update] : reductions_) {
      if (func != &leader_) {
        const std::vector<Loop> own = std::exchange(update->schedule, over_rvars).loops;
        std::ranges::remove_copy_if(own, std::back_inserter(update->schedule.loops), &Loop::is_reduction);
      }
      const std::optional<Following> role = std::exchange(func->role, std::nullopt);
      const Expr finish = std::exchange(update->online.finish, {});
      partials_.push_back(factor_plainly(handle_to(*func, *update), directive_, preserved_));
      contents_of(partials_.back()).definitions[1].repair = update->repair;
      func->role = role;
      update->online.finish = finish;
    }
    FuncContents &partial = contents_of(partials_.back());
    for (size_t i = 0; i + 1 < partials_.size(); i++) {
      add_follower(partial, contents_of(partials_[i]), *reductions_[i].first->role);
    }
    add_centre(partial);
    add_weights(partial);
    merge(reduce != nullptr ? (*reduce)(joined(partial)) : nullptr);
    return partials_.back();
  }

private:
  /// The leader's splits and loops, without those of its Vars.
  StageSchedule schedule_of_rvars() const {
    StageSchedule schedule;
    std::set<std::string> rvars;
    for (const ReductionVariable &r : update_.reduction) {
      rvars.insert(r.variable->entity->name);
    }
    for (const Split &split : update_.schedule.splits) {
      if (rvars.erase(split.kind == Split::Kind::Fuse ? split.inner : split.whole) > 0) {
        schedule.splits.push_back(split);
        rvars.merge(split.kind == Split::Kind::Fuse ? std::set{split.whole} : std::set{split.outer, split.inner});
      }
    }
    for (const Loop &loop : update_.schedule.loops) {
      if (loop.is_reduction) {
        schedule.loops.push_back({.name = loop.name, .is_reduction = true});
      }
    }
    return schedule;
  }

  bool has_centre() const {
    return follower_of(leader_, Following::Peak) != nullptr || follower_of(leader_, Following::Sum) != nullptr;
  }

  /// `values` has one for each reduction.
  Centre centre_in(const Values &values) const {
    return centre_of(leader_, [&](const FuncContents &func) {
      return values[std::ranges::find(reductions_, &func, [](const auto &each) { return each.first; }) -
                    reductions_.begin()];
    });
  }

  Expr measured_from(const Expr &centre, const Values &values, size_t i) const {
    const Repair &repair = reductions_[i].second->repair;
    const Centre own = repair.kind != Repair::Kind::None ? centre_in(values) : Centre();
    return own.value.defined() ? repaired(repair, values[i], own.value, centre, own.count) : values[i];
  }

  Values combine(const Values &earlier, const Values &later) const {
    Values both(earlier.size());
    for (size_t i = 0; i < both.size(); i++) {
      both[i] = folds_[i].combine({earlier[i]}, {later[i]})[0];
    }
    const Expr centre = has_centre() ? centre_in(both).value : Expr();
    for (size_t i = 0; i < both.size(); i++) {
      both[i] = folds_[i].combine({measured_from(centre, earlier, i)}, {measured_from(centre, later, i)})[0];
    }
    return both;
  }

  Partials joined(FuncContents &partial) {
    Values values;
    for (const Func &each : partials_) {
      values.push_back(at_own_point(nullptr, contents_of(each)));
    }
    joined_ = make_func(leader_.name + "_all");
    define(*joined_, partial.variables, std::move(values));
    return {*joined_, [this](const Values &earlier, const Values &later) { return combine(earlier, later); }, &partial};
  }

  void merge(const std::shared_ptr<FuncContents> &reduced) {
    Values parts;
    for (size_t i = 0; i < partials_.size(); i++) {
      std::vector<Expr> point = reductions_[i].first->variables;
      for (const auto &[rvar, var] : preserved_) {
        point.push_back(bare_rvar(rvar.name()));
      }
      parts.push_back(
          call_func(nullptr, reduced ? *reduced : contents_of(partials_[i]), std::move(point), reduced ? i : 0));
    }
    const Expr centre = has_centre() ? centre_placeholder(centre_in(parts).value.type()) : Expr();
    for (size_t i = 0; i < parts.size(); i++) {
      const auto &[func, update] = reductions_[i];
      update->values = folds_[i].combine({at_own_point(func, *func)}, {measured_from(centre, parts, i)});
      if (reduced) {
        update->reduction[0] = {update->reduction[0].variable, 0, 1};
      }
    }
    update_.schedule.online_loop = std::ranges::find_if(update_.schedule.loops, &Loop::is_reduction)->name;
    update_.online.support = boolean(true);
    add_centre(leader_);
  }

  FuncContents &leader_;
  Definition &update_;
  const char *directive_;
  const std::vector<std::pair<RVar, Var>> &preserved_;
  std::string step_;
  std::vector<std::pair<FuncContents *, Definition *>> reductions_;
  /// One for each of those.
  std::vector<Fold> folds_;
  std::vector<Func> partials_;
  std::shared_ptr<FuncContents> joined_;
};

} // namespace

Func factor_online(const sylvite::Stage &stage, const char *directive,
                   const std::vector<std::pair<RVar, Var>> &preserved,
                   const Callback<std::shared_ptr<FuncContents>(const Partials &)> *reduce) {
  return OnlineFactoring(stage, directive, preserved, reduce != nullptr).factor(reduce);
}

} // namespace sylvite::ir
