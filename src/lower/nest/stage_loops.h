// The loops of one stage, as its splits make them: their extents, the stage's variables in terms of them, and the
// guards for the tails.
#pragma once

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/support.h"
#include "lang/program/program.h"

namespace sylvite::ir {

/// Where a stage runs, which decides what its tails do.
enum class Placement : uint8_t {
  Host,
  /// It owns the block loops of a kernel.
  Kernel,
  /// Inside another stage's kernel.
  InKernel,
};

class StageLoops {
public:
  struct ScheduledLoop {
    Loop loop;
    Expr variable, extent;
  };

  /// `region` is what the Function must hold after this stage. If `steps` is bounded, the outermost RVar runs over
  /// that, and is guarded to its own range.
  StageLoops(const Function &function, int stage_index, const Stage &stage, const Box &region, const Interval &steps,
             Placement placement, Symbols &symbols, Analyzer &analyzer);

  /// Outermost first.
  const std::vector<ScheduledLoop> &loops() const { return loops_; }
  /// The stage's variables in terms of the loops. They carry promises that hold only under the guards.
  const ExprMap<Expr> &values() const { return values_; }
  /// The loops must not run unless this holds: two empty ranges, fused, would multiply to a full one.
  const Expr &has_points() const { return has_points_; }
  /// A point is computed only if all of these hold.
  const std::vector<Expr> &guards() const { return guards_; }

  /// Fails the call if a split or fused loop would count past an int32. Undefined if none can. Inside another stage's
  /// loops it checks only fused loops, since a split one would need a region that check_coordinates nearly refuses.
  Stmt check_extents(bool is_root) const;

  /// Where the loop at `position` starts, if it runs over one of the stage's variables whole; else undefined.
  Expr first_coordinate(size_t position) const;

  /// The ranges of the stage's variables over one iteration of the outermost `fixed` loops. With `whole_tiles`, a tile
  /// at the end keeps its full size.
  ExprMap<Interval> ranges(size_t fixed, bool whole_tiles) const;

  /// These loops for a stage whose variables, the keys, stand for some of this one's. Of the loops from `first` in,
  /// those that serve only the others run once. Empty if one of them serves both kinds.
  std::optional<StageLoops> shared_with(const ExprMap<Expr> &variables, size_t first) const;

private:
  /// One of the stage's variables, or a piece of one. It runs from 0.
  struct Piece {
    std::string name;
    Expr extent;
    bool is_reduction = false;
    /// Whether going past its end leaves the region, and so repeats no point.
    bool ends_with_region = true;
    /// The factor of the ShiftInwards split that it is the outer part of, which also absorbs an overshoot.
    Expr shifted_by = {};
    /// The range in `loops_` that it is made of.
    size_t first_loop = 0, last_loop = 0;
    /// Whether a loop's extent does the work of its guard.
    bool is_ended_by_loop = false;
  };
  /// A Split, by index in `pieces_`. A tail of RoundUp also stands for no tail at all.
  struct Step {
    Split::Kind kind;
    size_t whole, outer, inner;
    TailStrategy tail = TailStrategy::RoundUp;
    bool reverses = false;
  };
  struct Root {
    Expr variable, min;
    size_t piece;
    /// What it is guarded to, if its piece may leave that.
    Interval domain = {};
  };

  size_t add_piece(Piece piece);
  size_t take_piece(const std::string &name);
  void apply(const Split &split);
  TailStrategy choose_tail(const Split &split, const Piece &whole) const;
  void limit_extents();
  void make_loops(const std::vector<Loop> &loops);
  bool stride_over_blocks(const Step &step);
  /// The value of each piece. `on_guard` gets each guarded piece with its value, and returns the value to use.
  std::vector<Expr> piece_values(Callback<Expr(size_t piece, const Expr &value)> on_guard) const;

  const Function &function_;
  int stage_index_;
  Placement placement_;
  Symbols &symbols_;
  Analyzer &analyzer_;
  std::vector<Piece> pieces_;
  std::unordered_map<std::string, size_t> live_;
  std::vector<Step> steps_;
  std::vector<Root> roots_;
  std::vector<ScheduledLoop> loops_;
  ExprMap<Expr> values_;
  std::vector<Expr> guards_;
  Expr has_points_ = boolean(true), extents_fit_ = boolean(true), fused_extents_fit_ = boolean(true);
};

} // namespace sylvite::ir
