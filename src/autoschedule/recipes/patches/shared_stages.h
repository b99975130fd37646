// The Funcs that a block computes in shared memory. A thread makes a run of neighbouring points of each, along the
// dimension in which they share most reads. What only such runs read may be computed in their registers.
#pragma once

#include "autoschedule/recipes/patches/tile_shape.h"

namespace sylvite::ir {

class SharedStages {
public:
  SharedStages(Draft &draft, const Group &group, const TileShape &shape);

  /// What each thread of the block would spend on the Func in shared memory, and in the registers of its readers' runs.
  /// The second is infinite if it cannot be there.
  double operations_if_shared(const Member &member) const;
  double operations_if_in_run(const Member &member) const;
  double operations_without_runs(const Member &member) const;
  /// Add consumers first.
  void add_shared(const Member &member);
  void add_to_run(const Member &member);
  /// Chooses the runs again, now that it is known which sources stay in global memory.
  void settle_runs();

  bool has(const FuncNode &node) const { return places_.contains(&node); }
  const std::vector<FuncNode *> &shared() const { return shared_; }
  const std::vector<FuncNode *> &in_runs() const { return in_runs_; }

  /// Schedules one of its Funcs, once those that read it have been.
  void write(const Member &member, const Term &block);

private:
  struct Run {
    /// Undefined if a thread makes one point at a time.
    Expr along = {};
    /// By the Func's own Vars, those that are unrolled whole too.
    ExprMap<int> sides = {};
    /// How many runs a thread takes, and what all of them cost it.
    double turns = 0, operations = infinity;
    bool has_tail = false;
  };
  struct Place {
    /// The Func in shared memory: this one, or the one in whose run it is.
    const FuncNode *owner;
    /// In the owner's Vars.
    Point box;
  };

  bool is_unrolled(const FuncNode &node, const Point &box, const Expr &variable) const;
  double load_cost(const FuncNode &source, const FuncNode &owner, const Run &run) const;
  Run run_along(const FuncNode &node, const Point &box, const Expr &along, int length) const;
  Run best_run(const Member &member) const;
  std::optional<Place> place_in_run(const FuncNode &node) const;
  std::vector<Expr> loop_order(const Handle &func, const FuncNode &node, const Point &box) const;
  void write_by_points(const Handle &func, const FuncNode &node, const Point &box, const std::vector<Expr> &order);
  void write_by_runs(const Handle &func, FuncNode &node, const Point &box, const std::vector<Expr> &order);
  void write_in_run(const Handle &func, FuncNode &node);

  Draft &draft_;
  const Group &group_;
  const TileShape &shape_;
  bool has_runs_, is_settled_ = false;
  std::vector<FuncNode *> shared_, in_runs_;
  std::unordered_map<const FuncNode *, Place> places_;
  /// By their owners, and the loop over each one's runs once it is written.
  std::unordered_map<const FuncNode *, Run> runs_;
  std::unordered_map<const FuncNode *, std::pair<Handle, Term>> run_loops_;
  std::unordered_map<const FuncNode *, double> run_registers_;
};

} // namespace sylvite::ir
