// A reduction with too few points to fill the GPU: one kernel reduces pieces of each point, and a second combines
// those.
#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/recipes.h"
#include "autoschedule/recipes/row_parts.h"
#include "lang/program/copy_funcs.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

/// How many steps of a thread are unrolled, so that their loads are in flight together.
constexpr int turns = 4;

/// The head, or the reduction that the head reads at its own point. Null unless that is worth splitting.
FuncNode *find_reduction(const Draft &draft, Group &group) {
  FuncNode *reduction = nullptr;
  const bool has_grown = group.grow([&](const Member &member) {
    FuncNode &node = *member.node;
    const bool is_wanted = reduction == nullptr && is_reduction(node) && node.stages[1].domain() >= 4 * shortest_row &&
                           member.head_vars().size() == node.order.size() && node.points() == draft.head.points() &&
                           node.points() < 2 * draft.machine.enough_threads();
    reduction = is_wanted ? &node : reduction;
    return is_wanted;
  });
  return has_grown ? reduction : nullptr;
}

class PieceKernels {
public:
  PieceKernels(Draft &draft, FuncNode &reduction)
      : draft_(draft), writer_(draft.writer), reduction_(reduction), stage_(reduction.stages[1]),
        rvars_(rvars_by_density(stage_)), vars_(stage_.vars()), r_piece_(writer_.rvar("r_piece")),
        piece_(writer_.var("piece")) {
    std::ranges::stable_partition(vars_, [&](const Expr &variable) { return lanes_along(stage_, variable) > 1; });
    is_by_rows_ = reduces_along_rows(stage_) || vars_.empty();
    lanes_ = std::min(lanes_along(stage_, is_by_rows_ ? rvars_[0] : vars_[0]), is_by_rows_ ? 16 : 8);
    draft.check = Draft::Check::Lowering;
  }

  void write() {
    draft_.root();
    const Handle total = draft_.defining(reduction_);
    reduce_pieces(total, {});
    const bool has_dense_columns = !is_by_rows_ && lanes_ > 1 && vars_[0] == reduction_.vars()[0];
    combine_pieces(draft_, draft_.head, reduction_, total, r_piece_, pieces_, has_dense_columns);
    describe({});
  }

  /// The reduction is the head. A wrapper stores it and its followers, since only that can follow `online`.
  void write_online(const OnlineFollowers &followers) {
    draft_.members = followers.reductions;
    draft_.members.insert(draft_.members.end(), followers.between.begin(), followers.between.end());
    const Handle total = draft_.stored(reduction_);
    reduce_pieces(total, handles_of(draft_, followers.reductions));
    const TreeShape tree{1, power_of_two_for(pieces_ / 4.0, 4, usual_threads)};
    const Term thread = writer_.rvar("r_thread");
    total.update().split(r_piece_, r_piece_, thread, tree.threads).call("gpu_reduce", {thread});
    const Handle stored = total.make(name_of(reduction_) + "_kept", "in");
    const Term row = take_rows(stored.compute_root(), {}, writer_.loops(reduction_.vars()), tree);
    total.compute_at(stored, row).store_in("Register");
    describe(followers.reductions);
  }

private:
  void cut_into_pieces(const Handle &update) {
    const int step = is_by_rows_ ? usual_threads * lanes_ * turns : turns;
    // Threads that read the same elements, as the heads of a group do, add nothing to the bytes in flight.
    const double read = std::max(largest_source(stage_), 1.0);
    const double sharers = std::clamp(std::floor(stage_.iterations / read), 1.0, 8.0);
    const double threads_of_piece = reduction_.points() / sharers * (is_by_rows_ ? usual_threads : 1.0 / lanes_);
    const double most_pieces = stage_.domain() / (is_by_rows_ ? step : 2 * step);
    const double threads = draft_.machine.enough_threads() * draft_.choose("load", is_by_rows_ ? 4 : 2, {1, 2, 4, 8}) /
                           (is_by_rows_ ? 2 : 4);
    pieces_ = static_cast<int>(std::max(std::min(threads / threads_of_piece, most_pieces), 1.0));
    const Expr cut = rvar_to_cut(stage_, pieces_, step);
    update.split(writer_.loop(cut), r_piece_, writer_.loop(cut),
                 draft_.piece_length(stage_.spans.at(cut), pieces_, cut == rvars_[0] ? step : 1, reduction_));
  }

  void reduce_pieces(const Handle &total, const Terms &followers) {
    const Handle update = total.update();
    const Terms rvars = writer_.loops(rvars_);
    const Term together = writer_.rvar("r_together");
    cut_into_pieces(update);
    // `online` comes before `rfactor`, and needs its loop of steps.
    const auto arrange_steps = [&](const Handle &stage) {
      if (is_by_rows_) {
        return arrange_tree(stage, rvars, {lanes_, usual_threads, turns}, followers);
      }
      stage.split(rvars[0], rvars[0], together, turns).unroll({together});
      if (!followers.empty()) {
        stage.call("online", Terms{rvars[0]} + followers);
      }
      return Term(together);
    };
    Term innermost;
    if (!followers.empty()) {
      innermost = arrange_steps(update.reorder(rvars + Terms{r_piece_}));
    }
    const Handle partial = update.make(name_of(reduction_) + "_of_piece", "rfactor", {r_piece_, piece_});
    if (followers.empty()) {
      innermost = arrange_steps(partial.update());
    }
    if (is_by_rows_) {
      partial.update().call("gpu_reduce", {innermost});
    }
    const Handle stored = partial.make(name_of(reduction_) + "_stored", "in");
    stored.compute_root();
    if (is_by_rows_) {
      const Term block = take_rows(stored, {}, Terms{piece_} + writer_.loops(vars_), {lanes_, usual_threads});
      partial.compute_at(stored, block).store_in("Register");
      return;
    }
    std::vector<Axis> axes;
    std::ranges::for_each(vars_, [&](const Expr &variable) { axes.push_back({writer_.loop(variable)}); });
    axes[0].patch = lanes_;
    axes.push_back({piece_});
    if (vars_[0] != reduction_.func->variables[0]) {
      stored.call("reorder_storage", writer_.loops(vars_));
    }
    const Term x = axes[0].loop;
    partial.compute_at(stored, flat_loops(stored, axes, usual_threads / 2).thread).store_in("Register").unroll({x});
    partial.update().reorder(Terms{x, together} + rvars).unroll({x});
  }

  void describe(const std::vector<FuncNode *> &followers) {
    draft_.describe(concat(name_of(reduction_), " has too few points to fill the GPU, so one kernel reduces ", pieces_,
                           " pieces of each, and a second combines those in a fixed order."),
                    {{"Online, which saves a pass", followers}});
  }

  Draft &draft_;
  Writer &writer_;
  FuncNode &reduction_;
  const StageNode &stage_;
  /// The densest first.
  std::vector<Expr> rvars_, vars_;
  Term r_piece_, piece_;
  /// Whether a block takes a piece. Otherwise a thread takes one, of some neighbouring columns.
  bool is_by_rows_;
  int lanes_, pieces_ = 1;
};

} // namespace

bool split_dependent_reductions(Draft &draft) {
  Group group(draft.graph, draft.head);
  FuncNode *reduction = draft.is_cautious ? nullptr : find_reduction(draft, group);
  const OnlineFollowers followers = reduction != nullptr ? followers_of(*reduction) : OnlineFollowers();
  const auto is_read_elsewhere = [](const FuncNode *node) {
    return std::ranges::any_of(node->uses,
                               [](const Read &use) { return use.reader->owner->state == FuncNode::State::Settled; });
  };
  if (followers.reductions.empty() || reduction->is_output) {
    return false;
  }
  // Otherwise one kernel can take whole rows, and keep them to itself.
  const StageNode &stage = reduction->stages[1];
  const bool needs_pieces = !reduces_along_rows(stage) || reduction->points() < draft.machine.gpu.usual_sm_count ||
                            std::ranges::any_of(followers.reductions, is_read_elsewhere) ||
                            std::ranges::any_of(followers.between, is_read_elsewhere);
  constexpr double least_iterations = 1 << 20;
  if (!needs_pieces || stage.iterations < least_iterations) {
    return false;
  }
  if (reduction != &draft.head) {
    // Its own turn comes next.
    reduction->stays_at_root = true;
    return false;
  }
  if (has_schedule(*reduction->func)) {
    return false;
  }
  PieceKernels(draft, *reduction).write_online(followers);
  return true;
}

bool split_reduction(Draft &draft) {
  Group group(draft.graph, draft.head);
  FuncNode *reduction = find_reduction(draft, group);
  if (reduction == nullptr) {
    return false;
  }
  draft.adopt(group);
  PieceKernels(draft, *reduction).write();
  return true;
}

} // namespace sylvite::ir
