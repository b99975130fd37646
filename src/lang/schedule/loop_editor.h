// Applies one directive to a stage's loops, and keeps the result only if it cannot change the stage's values.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// What follows about one loop from the splits that made it.
struct LoopFacts {
  /// The Vars and RVars of the definition that it comes from.
  std::set<std::string> origins;
  /// Whether running past its end would land on points that other iterations compute.
  bool is_inner = false;
  std::optional<int64_t> extent;
};

std::map<std::string, LoopFacts> loop_facts(const FuncContents &func, const Definition &definition,
                                            const std::vector<Split> &splits);

/// The loops whose order matters, innermost first.
std::vector<std::string> ordered_loops(const FuncContents &func, const Definition &definition,
                                       const StageSchedule &schedule);

/// Works on a copy of the schedule until `commit`.
class LoopEditor {
public:
  LoopEditor(const sylvite::Stage &stage, const char *directive);

  void split(const VarOrRVar &old, const VarOrRVar &outer, const VarOrRVar &inner, const sylvite::Expr &factor,
             TailStrategy tail);
  /// Keeps the name for the outer loop, and returns the new inner one.
  VarOrRVar split_off(const VarOrRVar &var, const sylvite::Expr &factor, TailStrategy tail);
  void fuse(const VarOrRVar &inner, const VarOrRVar &outer, const VarOrRVar &fused);
  void rename(const VarOrRVar &old_name, const VarOrRVar &new_name);
  void reorder(const std::vector<VarOrRVar> &vars);
  void tile(const std::vector<VarOrRVar> &old, const std::vector<VarOrRVar> &outers,
            const std::vector<VarOrRVar> &inners, const std::vector<sylvite::Expr> &factors,
            const std::vector<TailStrategy> &tails);
  void set_kind(const std::vector<VarOrRVar> &vars, LoopKind kind);

  Loop &loop(const VarOrRVar &var);
  /// The names of these loops, which must exist and differ.
  std::vector<std::string> distinct_loops(const std::vector<VarOrRVar> &vars);
  StageSchedule &schedule() { return schedule_; }
  bool is_update() const { return definition_.index > 0; }
  void vouch() { is_vouched_for_ = true; }

  /// Throws the error for this directive. The parts follow its name and a colon.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts &...parts) const {
    user_error(stage_name(func_, definition_), ".", directive_, ": ", parts...);
  }

  void commit();

private:
  std::vector<Loop>::iterator position(const std::string &name);
  void check_replaceable(const VarOrRVar &var);
  void check_new_name(const VarOrRVar &var, const std::vector<VarOrRVar> &replaced);
  void check_same_sort(const VarOrRVar &old, const VarOrRVar &made) const;
  void check_tail(const Loop &whole, const Expr &factor, TailStrategy tail) const;
  void check_order_kept(const std::vector<std::string> &before, const std::vector<std::string> &after) const;
  void check_concurrency() const;
  void check_atomic() const;
  bool commutes() const;

  FuncContents &func_;
  Definition &definition_;
  const char *directive_;
  StageSchedule schedule_;
  bool is_vouched_for_;
};

} // namespace sylvite::ir
