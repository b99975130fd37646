#include "lower/nest/stage_loops.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/limits.h"
#include "lower/nest/call_graph.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

StageLoops::StageLoops(const Function &function, int stage_index, const Stage &stage, const Box &region,
                       const Interval &steps, Placement placement, Symbols &symbols, Analyzer &analyzer)
    : function_(function), stage_index_(stage_index), placement_(placement), symbols_(symbols), analyzer_(analyzer) {
  for (size_t d = 0; d < region.size(); d++) {
    if (const Expr &variable = function.variables[d]; stage.args[d] == variable) {
      Expr extent = analyzer.simplify(region[d].max - region[d].min + 1);
      roots_.push_back({variable, region[d].min, add_piece({variable->entity->name, extent})});
    }
  }
  for (const ReductionVariable &r : stage.reduction) {
    const bool is_stepped = steps.is_bounded() && &r == &stage.reduction.back();
    const Expr extent = analyzer.simplify(is_stepped ? steps.max - steps.min + 1 : r.extent);
    roots_.push_back({r.variable, is_stepped ? steps.min : r.min,
                      add_piece({r.variable->entity->name, extent, true, false}),
                      is_stepped ? Interval{r.min, r.min + r.extent - 1} : Interval()});
  }
  add_piece({outermost_loop, 1, false, false});
  for (const Split &split : stage.schedule.splits) {
    apply(split);
  }
  limit_extents();
  make_loops(stage.schedule.loops);

  std::vector<Expr> values = piece_values([&](size_t piece, const Expr &value) {
    const Expr &extent = pieces_[piece].extent;
    if (!pieces_[piece].is_ended_by_loop) {
      guards_.push_back(without(value, Op::PromiseAtMost) < extent);
    }
    return make_node(Op::PromiseAtMost, Int(32), {value, extent - 1});
  });
  for (const Root &root : roots_) {
    Expr value = root.min + values[root.piece];
    if (root.domain.is_bounded()) {
      const Expr plain = without(value, Op::PromiseAtMost);
      guards_.insert(guards_.end(), {root.domain.min <= plain, plain <= root.domain.max});
      value = make_node(Op::PromiseAtLeast, Int(32), {value, root.domain.min});
      value = make_node(Op::PromiseAtMost, Int(32), {value, root.domain.max});
    }
    values_.emplace(root.variable, value);
  }
}

size_t StageLoops::add_piece(Piece piece) {
  live_[piece.name] = pieces_.size();
  pieces_.push_back(std::move(piece));
  return pieces_.size() - 1;
}

size_t StageLoops::take_piece(const std::string &name) {
  auto found = live_.extract(name);
  internal_check(!found.empty(), "the schedule of ", function_.name, " splits ", name, ", which is not a loop");
  return found.mapped();
}

void StageLoops::apply(const Split &split) {
  if (split.kind == Split::Kind::Fuse) {
    size_t inner = take_piece(split.inner);
    size_t outer = take_piece(split.outer);
    for (size_t piece : {inner, outer}) {
      has_points_ = analyzer_.simplify(has_points_ && pieces_[piece].extent > 0);
    }
    Expr extent = analyzer_.simplify(pieces_[inner].extent * pieces_[outer].extent);
    bool is_reduction = pieces_[inner].is_reduction || pieces_[outer].is_reduction;
    size_t whole = add_piece({split.whole, extent, is_reduction, pieces_[outer].ends_with_region});
    steps_.push_back({split.kind, whole, outer, inner});
    return;
  }
  size_t whole = take_piece(split.whole);
  Piece outer = pieces_[whole];
  outer.name = split.outer;
  if (split.kind == Split::Kind::Rename) {
    if (split.reverses) {
      outer.ends_with_region = false;
      outer.shifted_by = {};
    }
    size_t renamed = add_piece(std::move(outer));
    steps_.push_back({split.kind, whole, renamed, renamed, TailStrategy::RoundUp, split.reverses});
    return;
  }
  Expr factor = analyzer_.simplify(split.factor);
  TailStrategy tail = choose_tail(split, pieces_[whole]);
  outer.extent = analyzer_.simplify(ceil_div(outer.extent, factor));
  outer.shifted_by = tail == TailStrategy::ShiftInwards ? factor : Expr();
  Piece inner{split.inner, factor, outer.is_reduction, false};
  size_t outer_index = add_piece(std::move(outer));
  steps_.push_back({split.kind, whole, outer_index, add_piece(std::move(inner)), tail});
}

TailStrategy StageLoops::choose_tail(const Split &split, const Piece &whole) const {
  if (analyzer_.can_prove(equal(whole.extent % split.factor, 0))) {
    return TailStrategy::RoundUp;
  }
  bool is_update = stage_index_ > 0;
  if (split.tail == TailStrategy::RoundUp && is_update && !whole.ends_with_region) {
    user_error(stage_name(function_, stage_index_), " splits ", split.whole, " by ", split.factor,
               " with TailStrategy::RoundUp, which would ",
               whole.is_reduction ? "add terms to the reduction" : "update some points twice",
               ". Use TailStrategy::GuardWithIf, or a factor that divides ", whole.extent, ".");
  }
  internal_check(split.tail != TailStrategy::ShiftInwards || !is_update, "an update is shifted inwards");
  // Inside a kernel, a point past the region would read shared memory that nobody wrote, or race with its neighbour.
  if (placement_ == Placement::InKernel) {
    return TailStrategy::GuardWithIf;
  }
  // A point in the next tile would be computed from values that this tile's producers never made.
  bool fits = analyzer_.can_prove(split.factor <= whole.extent);
  if (!whole.ends_with_region && (split.tail == TailStrategy::RoundUp || !fits)) {
    return TailStrategy::GuardWithIf;
  }
  if (split.tail == TailStrategy::RoundUp || split.tail == TailStrategy::ShiftInwards) {
    return split.tail;
  }
  if (split.tail != TailStrategy::Auto || placement_ == Placement::Kernel) {
    return TailStrategy::GuardWithIf;
  }
  if (is_update) {
    return whole.ends_with_region ? TailStrategy::RoundUp : TailStrategy::GuardWithIf;
  }
  bool absorbed = whole.shifted_by.defined() && analyzer_.can_prove(split.factor <= whole.shifted_by);
  return absorbed ? TailStrategy::RoundUp : TailStrategy::ShiftInwards;
}

/// In doubles, which cannot wrap, and from which the Analyzer learns nothing about the extents.
void StageLoops::limit_extents() {
  const auto number = [](int64_t value) { return constant(Float(64), value); };
  const auto extent_of = [&](size_t piece) { return cast(Float(64), pieces_[piece].extent); };
  // How far past its end the loops of each piece may count.
  std::vector<Expr> excess(pieces_.size(), number(0));
  const auto require_fit = [&](size_t piece, const Expr &extent) {
    const Expr fits = analyzer_.simplify(extent + excess[piece] <= number(INT32_MAX));
    if (is_false(fits) || as_float(excess[piece]) >= limits::tile_points) {
      user_error("The splits and fuses of ", stage_name(function_, stage_index_), " make ", pieces_[piece].name,
                 " count too far for an int32. The limit is ", limits::tile_points, " points in a tile, and ",
                 INT32_MAX, " in a loop with its last tile. Use smaller factors, or fuse fewer loops.");
    }
    extents_fit_ = extents_fit_ && fits;
  };
  for (size_t i = steps_.size(); i-- > 0;) {
    const Step &step = steps_[i];
    if (step.kind == Split::Kind::Fuse) {
      require_fit(step.whole, extent_of(step.inner) * extent_of(step.outer));
      // In integers, since the host must bound it over a kernel's loops, and a comparison of floats has no bounds.
      const Expr fits = cast(Int(64), pieces_[step.inner].extent) * cast(Int(64), pieces_[step.outer].extent) <=
                        constant(Int(64), INT32_MAX - static_cast<int64_t>(as_float(excess[step.whole]).value_or(0)));
      const std::optional<int64_t> most = analyzer_.range(pieces_[step.whole].extent).max;
      fused_extents_fit_ = fused_extents_fit_ && (most && *most <= limits::tile_points ? boolean(true) : fits);
    } else if (step.kind == Split::Kind::Rename) {
      excess[step.whole] = excess[step.outer];
    } else {
      excess[step.whole] =
          analyzer_.simplify((excess[step.outer] + number(1)) * extent_of(step.inner) - number(1) + excess[step.inner]);
    }
  }
  for (const Root &root : roots_) {
    if (as_float(excess[root.piece]) != 0.0) {
      require_fit(root.piece, extent_of(root.piece));
    }
  }
}

Stmt StageLoops::check_extents(bool is_root) const {
  const Expr &fits = is_root ? extents_fit_ : fused_extents_fit_;
  if (is_true(fits)) {
    return {};
  }
  return Assert{fits,
                sylvite_error_code_buffer_extents_too_large,
                {string_constant(concat("A split or fused loop of ", stage_name(function_, stage_index_),
                                        " would count past ", INT32_MAX, "."))}};
}

void StageLoops::make_loops(const std::vector<Loop> &loops) {
  for (size_t i = loops.size(); i-- > 0;) {
    auto live = live_.find(loops[i].name);
    internal_check(live != live_.end(), "the loop ", loops[i].name, " of ", function_.name, " has no origin");
    Piece &piece = pieces_[live->second];
    piece.first_loop = piece.last_loop = loops_.size();
    loops_.push_back({loops[i], symbols_.variable(concat(function_.name, '.', piece.name)), piece.extent});
  }
  for (size_t i = steps_.size(); i-- > 0;) {
    Step &step = steps_[i];
    Piece &whole = pieces_[step.whole];
    Piece &outer = pieces_[step.outer];
    Piece &inner = pieces_[step.inner];
    if (step.kind == Split::Kind::Fuse) {
      outer.first_loop = inner.first_loop = whole.first_loop;
      outer.last_loop = inner.last_loop = whole.last_loop;
    } else {
      whole.first_loop = std::min(outer.first_loop, inner.first_loop);
      whole.last_loop = std::max(outer.last_loop, inner.last_loop);
    }
    if (step.tail == TailStrategy::GuardWithIf && stride_over_blocks(step)) {
      whole.is_ended_by_loop = true;
    }
  }
}

/// A persistent block, which takes every n-th tile, needs no guard: its loop just ends after its last tile.
bool StageLoops::stride_over_blocks(const Step &step) {
  auto loop_of = [&](size_t piece) -> ScheduledLoop * {
    auto live = live_.find(pieces_[piece].name);
    return live != live_.end() && live->second == piece ? &loops_[pieces_[piece].first_loop] : nullptr;
  };
  ScheduledLoop *turn = loop_of(step.outer);
  ScheduledLoop *block = loop_of(step.inner);
  if (turn == nullptr || block == nullptr || turn < block || turn->loop.kind != LoopKind::Serial ||
      block->loop.kind != LoopKind::GPUBlock) {
    return false;
  }
  const Expr &tiles = pieces_[step.whole].extent;
  turn->extent = ceil_div(tiles - block->variable, block->extent);
  block->extent = min(block->extent, tiles);
  return true;
}

std::vector<Expr> StageLoops::piece_values(Callback<Expr(size_t, const Expr &)> on_guard) const {
  std::vector<Expr> values(pieces_.size());
  for (const auto &[name, piece] : live_) {
    values[piece] = loops_[pieces_[piece].first_loop].variable;
  }
  for (size_t i = steps_.size(); i-- > 0;) {
    const Step &step = steps_[i];
    const Expr &factor = pieces_[step.inner].extent;
    if (step.kind == Split::Kind::Fuse) {
      values[step.inner] = values[step.whole] % factor;
      values[step.outer] = pieces_[step.outer].is_reduction
                               ? outer_of_fused(values[step.whole], factor, pieces_[step.outer].extent)
                               : values[step.whole] / factor;
    } else if (step.kind == Split::Kind::Rename) {
      values[step.whole] = step.reverses ? factor - 1 - values[step.outer] : values[step.outer];
    } else {
      Expr start = values[step.outer] * factor;
      if (step.tail == TailStrategy::ShiftInwards) {
        start = min(likely(start), pieces_[step.whole].extent - factor);
      }
      Expr value = start + values[step.inner];
      values[step.whole] = step.tail == TailStrategy::GuardWithIf ? on_guard(step.whole, value) : value;
    }
  }
  return values;
}

std::optional<StageLoops> StageLoops::shared_with(const ExprMap<Expr> &variables, size_t first) const {
  StageLoops result = *this;
  ExprSet shared, dropped;
  for (const auto &[other, own] : variables) {
    shared.insert(own);
    if (result.values_.emplace(other, values_.at(own)).second) {
      result.roots_.push_back(*std::ranges::find(roots_, own, &Root::variable));
      result.roots_.back().variable = other;
    }
  }
  for (ScheduledLoop &each : std::span(result.loops_).subspan(first)) {
    const auto serves = [&](bool is_shared) {
      return std::ranges::any_of(roots_, [&](const Root &root) {
        return shared.contains(root.variable) == is_shared && uses_variable(values_.at(root.variable), each.variable);
      });
    };
    if (serves(false) && serves(true)) {
      return std::nullopt;
    }
    if (serves(false)) {
      dropped.insert(each.variable);
      each = {{each.loop.name}, each.variable, 1};
    }
  }
  std::erase_if(result.guards_, [&](const Expr &guard) { return uses_any(guard, dropped); });
  return result;
}

Expr StageLoops::first_coordinate(size_t position) const {
  auto root = std::ranges::find(roots_, live_.at(loops_[position].loop.name), &Root::piece);
  return root != roots_.end() ? root->min : Expr();
}

ExprMap<Interval> StageLoops::ranges(size_t fixed, bool whole_tiles) const {
  // A piece whose loops all move covers its extent exactly, however it was cut up. One variable stands in for it.
  StageLoops simpler = *this;
  ExprMap<Interval> moving;
  std::vector<bool> is_exact(pieces_.size(), true);
  std::vector<Expr> stand_ins(pieces_.size());
  for (size_t i = steps_.size(); i-- > 0;) {
    Step &step = simpler.steps_[i];
    if (step.kind == Split::Kind::Fuse) {
      is_exact[step.outer] = is_exact[step.inner] = is_exact[step.whole];
      continue;
    }
    const Piece &whole = pieces_[step.whole];
    bool stays_inside = step.tail == TailStrategy::GuardWithIf ||
                        analyzer_.can_prove(equal(whole.extent % pieces_[step.inner].extent, 0));
    is_exact[step.whole] =
        is_exact[step.outer] && is_exact[step.inner] && (stays_inside || step.kind == Split::Kind::Rename);
    // The host may overshoot into values that were never computed. A kernel's producers must cover all that it reads.
    if (step.kind == Split::Kind::Split && whole.first_loop >= fixed && (is_exact[step.whole] || !whole_tiles)) {
      step.tail = TailStrategy::GuardWithIf;
      stand_ins[step.whole] = symbols_.variable(whole.name);
      moving[stand_ins[step.whole]] = {0, whole.extent - 1};
    }
  }
  std::vector<Expr> values = simpler.piece_values([&](size_t piece, const Expr &value) {
    if (stand_ins[piece].defined()) {
      return stand_ins[piece];
    }
    return whole_tiles ? value : min(value, pieces_[piece].extent - 1);
  });
  for (size_t i = fixed; i < loops_.size(); i++) {
    moving[loops_[i].variable] = {0, loops_[i].extent - 1};
  }
  ExprMap<Interval> ranges;
  for (const Root &root : roots_) {
    const Expr value = root.min + values[root.piece];
    const bool is_clamped = root.domain.is_bounded() && !whole_tiles;
    ranges.emplace(root.variable,
                   analyzer_.bounds(is_clamped ? clamp(value, root.domain.min, root.domain.max) : value, moving));
  }
  return ranges;
}

} // namespace sylvite::ir
