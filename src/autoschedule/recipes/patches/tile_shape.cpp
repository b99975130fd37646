#include "autoschedule/recipes/patches/tile_shape.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "gpu/threads/block_shape.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

constexpr int most_patch_points = 64, usual_depth = 4;
/// A fixed dimension of up to this many points may be a thread's whole.
constexpr double longest_whole_side = 16;
/// Unrolled code past this is slow to compile, and leaves the instruction cache.
constexpr double most_patch_operations = 5000, most_patch_registers = 130;
/// A producer is likely to be fused if a usual patch computes its points no more often than this, from such a window.
constexpr double most_repeats = 5, widest_window = 49;
/// What a deeper patch must save of a point's work.
constexpr double least_gain = 1.15;
/// A table of more leaves room for few blocks, which then need more threads each.
constexpr double usual_table_bytes = 16 * 1024;

/// Of a tile, so that a warp's accesses fill whole cache lines.
constexpr int least_row_bytes = 128;

int product_of(const ExprMap<int> &sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1,
                         [](int count, const auto &each) { return count * each.second; });
}

/// Whether neighbouring points of the head read the same points of it.
bool has_margin(const Member &member) {
  return std::ranges::any_of(member.reach, [](const Coordinate &side) {
    return !side.steps.empty() && !is_lookup(side) && side.offset.is_fixed && side.offset.is_bounded() &&
           side.extent({}) > 1;
  });
}

class ShapeChooser {
public:
  explicit ShapeChooser(Draft &draft)
      : draft_(draft), head_(draft.head), vars_(head_.vars()), near_(draft.graph, head_) {
    ExprMap<int> usual;
    for (size_t i = 0; i < std::min<size_t>(vars_.size(), 2); i++) {
      usual[vars_[i]] = usual_depth;
    }
    for (const Expr &variable : vars_) {
      if (is_short(head_.span_of(variable))) {
        usual[variable] = static_cast<int>(extent(variable));
      }
    }
    near_.grow([&](const Member &member) {
      const FuncNode &node = *member.node;
      const bool is_local = std::ranges::all_of(
          member.reach, [](const Coordinate &side) { return side.offset.is_fixed && side.is_affine; });
      const double repeats = points_in(member.reach, usual) / product_of(usual) * head_.points() / node.points();
      return &node == &head_ ||
             (is_local && repeats <= most_repeats && points_in(near_.footprint(member), {}) <= widest_window &&
              code_size(usual) < most_patch_operations / 2);
    });
    sources_ = near_.sources();
    for (const Expr &variable : vars_) {
      shape_.patch[variable] = shape_.threads[variable] = 1;
    }
    const bool is_interleaved = vars_.size() > 1 && is_short(head_.span_of(vars_[0]));
    shape_.along = x_ = vars_[is_interleaved ? 1 : 0];
    for (const Member &source : sources_) {
      const double reads = source.node->reads() / head_.points();
      gathers_ += is_gathered(source) ? reads : 0;
      // A larger table must be read more often to repay its copy.
      const double bytes = points_in(source.reach, {}) * source.node->bytes;
      if (is_large_table(*source.node, source.reach) && reads >= (bytes > usual_table_bytes ? 4 : 1)) {
        table_bytes_ = std::max(table_bytes_, bytes);
      }
    }
    shape_.patch[vars_[0]] = is_interleaved ? static_cast<int>(extent(vars_[0])) : 1;
  }

  TileShape choose() {
    shape_.patch[x_] = lanes();
    follow_transposed_source();
    trade_lanes_for_rows();
    deepen();
    deepen();
    // A table's copy must serve many points, and a gather needs several loads in flight, which a reduction has already.
    const bool reduces =
        std::ranges::any_of(near_.members(), [](const Member &member) { return member.node->has_updates(); });
    const int least_points = table_bytes_ > 0 ? 32 : gathers_ > 0 && !reduces ? 4 : 1;
    for (const Expr &variable : vars_) {
      int &side = shape_.patch[variable];
      while (variable != x_ && !is_whole(variable) && shape_.patch_points() < least_points && side < 8) {
        side *= 2;
      }
    }
    while (threads_with(shape_.patch) < draft_.machine.enough_threads() / 2 && halve_patch()) {
    }
    offer_choices();
    arrange_threads();
    constexpr double light_patch = 48;
    const bool has_heavy_edges = !head_.span_of(x_).is_fixed && registers_for(shape_.patch) > light_patch;
    shape_.most_registers = draft_.choose("registers", 0, {64, 96, 128});
    // It may yet be inlined, and have a boundary condition in it.
    const auto may_hide_an_edge = [](const Member &source) {
      return source.node->state == FuncNode::State::Open && has_margin(source);
    };
    // A flat grid tests each point of a patch for the edge by itself, and so repeats what the points could share.
    const bool shares_work = (gathers_ > 0 || has_heavy_edges || std::ranges::any_of(sources_, may_hide_an_edge)) &&
                             shape_.patch_points() > 1 && extent(x_) >= 4 * shape_.tile.at(x_);
    shape_.may_be_flat = !across_.defined() && !shares_work &&
                         !draft_.machine.target.has_feature(Target::LargeBuffers) &&
                         std::ranges::none_of(sources_, [](const Member &source) {
                           return std::ranges::any_of(source.reach, [](const Coordinate &side) {
                             return side.is_clamped() && side.offset.is_bounded();
                           });
                         });
    return shape_;
  }

private:
  double extent(const Expr &variable) const { return head_.span_of(variable).extent(); }
  double threads_with(const ExprMap<int> &patch) const { return head_.points() / product_of(patch); }
  bool is_large(const FuncNode &source) const { return source.points() >= head_.points() / 8; }

  /// Whether neighbouring points read it at distances that no wide access could cover.
  bool is_gathered(const Member &source) const {
    return is_large(*source.node) && std::ranges::any_of(source.reach, [&](const Coordinate &side) {
             const double slope = std::abs(side.slope(x_));
             if (slope == 0) {
               return side.uses(x_) && &side == &source.reach[source.node->order[0]];
             }
             return !side.offset.is_bounded() || (!side.is_affine && std::exp2(std::round(std::log2(slope))) != slope);
           });
  }

  int lanes() const {
    int narrowest = head_.narrowest_bytes, most = table_bytes_ > 0 ? 8 : 2 * widest_access_bytes / narrowest;
    for (const auto &[source, reach] : sources_) {
      if (const double slope = std::abs(dense_slope(*source, reach, x_)); is_large(*source) && slope != 0) {
        narrowest = std::min(narrowest, source->narrowest_bytes);
        // The further apart the threads' runs start, the more cache lines each load of a window's edge touches.
        const double run = (slope > 1 && reach[source->order[0]].offset.extent() > slope ? 1 : 2) * widest_access_bytes;
        most = std::min(most, static_cast<int>(run / std::max(slope, 1.0) / source->narrowest_bytes));
      }
    }
    // Neighbouring threads of a gather should touch neighbouring elements.
    constexpr double many_gathers = 4;
    // So should those that share no reads, and whose pixels no wide access could cover.
    const bool has_odd_pixels = x_ != vars_[0] && !head_.span_of(vars_[0]).is_fixed &&
                                !std::has_single_bit<unsigned>(shape_.patch.at(vars_[0])) &&
                                std::ranges::all_of(sources_, [&](const Member &source) {
                                  return std::ranges::all_of(source.reach, [&](const Coordinate &side) {
                                    return !side.uses(x_) || side.extent({}) == 1;
                                  });
                                });
    const int count = gathers_ >= many_gathers || (has_odd_pixels && head_.narrowest_bytes >= 4)
                          ? 1
                          : std::min((gathers_ > 0 ? 4 : widest_access_bytes) / narrowest, most);
    // Interleaved channels fill part of an access, if they divide it.
    const int channels =
        x_ != vars_[0] && std::has_single_bit<unsigned>(shape_.patch.at(vars_[0])) ? shape_.patch.at(vars_[0]) : 1;
    int lanes = power_of_two_for(std::min<double>(1.0 * count / channels, extent(x_)), 1, widest_access_bytes);
    for (ExprMap<int> patch = shape_.patch;
         lanes > 1 && (patch[x_] = lanes, code_size(patch) > most_patch_operations);) {
      lanes /= 2;
    }
    return lanes;
  }

  /// A thread then moves a square, by wide loads one way and wide stores the other.
  void follow_transposed_source() {
    for (const auto &[source, reach] : sources_) {
      const bool moves_across_rows = std::ranges::any_of(reach, [&](const auto &side) { return side.slope(x_) != 0; });
      for (const Expr &variable : vars_) {
        if (is_large(*source) && moves_across_rows && dense_slope(*source, reach, x_) == 0 && !across_.defined() &&
            std::abs(dense_slope(*source, reach, variable)) == 1 && shape_.patch[variable] == 1) {
          across_ = variable;
          const int most = std::min(widest_access_bytes / source->narrowest_bytes,
                                    std::max(most_patch_points / shape_.patch_points(), 1));
          shape_.patch[variable] = static_cast<int>(std::min<double>(most, extent(variable)));
        }
      }
    }
  }

  /// For rows of an odd length, unless a thread's neighbouring points share their work.
  void trade_lanes_for_rows() {
    if (vars_.size() < 2 || x_ != vars_[0] || across_.defined()) {
      return;
    }
    ExprMap<int> patch = shape_.patch;
    patch[x_] = whole_lanes(patch[x_], head_.span_of(x_));
    patch[vars_[1]] = shape_.patch[x_] / patch[x_];
    if (patch[vars_[1]] > 1 && extent(vars_[1]) >= patch[vars_[1]] &&
        shared_work(patch) < shared_work(shape_.patch) * least_gain && draft_.choose("whole_lanes", 1, {0}) != 0) {
      shape_.patch = patch;
    }
  }

  double code_size(const ExprMap<int> &patch) const {
    double size = head_.stages[0].operations * product_of(patch);
    for (const Member &member : near_.members()) {
      for (const StageNode &stage : member.node->stages) {
        size += points_in(member.reach, patch) * stage.operations * (has_small_domain(stage) ? stage.domain() : 4);
      }
    }
    return size;
  }

  /// What a point costs in loads, and in the work on Funcs that the points of a patch can share.
  double shared_work(const ExprMap<int> &patch) const {
    const double points = product_of(patch);
    double work = points;
    for (const auto &[source, reach] : sources_) {
      work += std::max<double>(load_operations, source->bytes) *
              std::min(points_in(reach, patch), source->reads() / head_.points() * points);
    }
    for (const Member &member : near_.members()) {
      const FuncNode &node = *member.node;
      // A sum's own additions are never shared, and would hide what its loads gain.
      for (const StageNode &stage : node.stages) {
        const double arithmetic = stage.operations - load_operations * static_cast<double>(stage.reads.size());
        work += node.has_updates() && node.is_pointwise()
                    ? 0
                    : points_in(near_.footprint(member), patch) * std::max(arithmetic, 0.0) * stage.iterations /
                          node.points();
      }
    }
    return work / points;
  }

  bool is_whole(const Expr &variable) const {
    const Span &span = head_.span_of(variable);
    return is_short(span) || (span.is_fixed && span.extent() <= longest_whole_side);
  }

  bool is_affordable(const ExprMap<int> &patch) const {
    return product_of(patch) <= most_patch_points && code_size(patch) <= most_patch_operations &&
           registers_for(patch) <= most_patch_registers;
  }

  /// The sums, and what the unrolled code loads, since the assembler starts most of those loads early.
  double registers_for(const ExprMap<int> &patch) const {
    double words = 0;
    for (const Member &member : near_.members()) {
      // Each sum of a loop also has its operands in flight.
      const double each = has_small_domain(member.node->stages.back()) ? 1 : 3;
      words += member.node->has_updates() && member.node->is_pointwise() ? each * points_in(member.reach, patch) : 0;
    }
    for (const auto &[source, reach] : sources_) {
      const auto is_unrolled = [&](const Read &use) {
        return near_.has(*use.reader->owner) && has_small_domain(*use.reader);
      };
      const double loads = std::min(points_in(reach, patch), source->reads() / head_.points() * product_of(patch));
      // One that is still open may well be in shared memory.
      const double share = source->state == FuncNode::State::Open ? 0.5 : 1;
      // Unless the strides are constants, each row that is read has an address of its own.
      const double rows =
          reach.empty() || head_.span_of(x_).is_fixed ? 0 : loads / reach[source->order[0]].extent(patch);
      words += std::ranges::any_of(source->uses, is_unrolled) ? share * (loads * source->bytes / 4 + 2 * rows) : 0;
    }
    return words;
  }

  void deepen() {
    ExprMap<int> best = shape_.patch;
    double least = shared_work(best) / least_gain;
    for (const Expr &variable : vars_) {
      const Span &span = head_.span_of(variable);
      if (variable == x_ || shape_.patch[variable] > 1 || (span.is_guess && span.extent() <= usual_depth)) {
        continue;
      }
      ExprMap<int> patch = shape_.patch;
      patch[variable] = is_whole(variable) ? static_cast<int>(span.extent()) : usual_depth;
      // A whole side matters more than wide accesses do.
      while (is_whole(variable) && patch[x_] > 1 && product_of(patch) > most_patch_points) {
        patch[x_] /= 2;
      }
      std::vector<ExprMap<int>> candidates{patch};
      // Accesses of half the greatest width are as quick.
      if (!is_affordable(patch) && patch[x_] * head_.narrowest_bytes >= widest_access_bytes && patch[x_] > 1) {
        candidates.emplace_back(patch)[x_] /= 2;
      }
      for (size_t i = 0, count = is_affordable(patch) || is_whole(variable) ? 0 : candidates.size(); i < count; i++) {
        candidates.emplace_back(ExprMap<int>(candidates[i]))[variable] /= 2;
      }
      for (const ExprMap<int> &candidate : candidates) {
        if (is_affordable(candidate) && shared_work(candidate) < least) {
          least = shared_work(candidate);
          best = candidate;
        }
      }
    }
    shape_.patch = best;
  }

  /// For the lanes, and for the two other sides along which neighbours share most.
  void offer_choices() {
    std::vector<Expr> others = vars_;
    std::erase_if(others, [&](const Expr &variable) {
      return variable == x_ || variable == across_ ||
             (is_whole(variable) && shape_.patch[variable] == extent(variable));
    });
    std::ranges::stable_sort(others, {}, [&](const Expr &variable) {
      return shared_work({{x_, shape_.patch[x_]}, {variable, usual_depth}});
    });
    others.resize(std::min<size_t>(others.size(), 2));
    shape_.deep = others.empty() ? Expr() : others[0];
    const auto offer = [&](const char *name, const Expr &variable, std::vector<int> options) {
      int &side = shape_.patch[variable];
      side = std::clamp(draft_.choose(name, side, std::move(options)), 1, most_patch_points);
    };
    offer("lanes", x_, {1, 2, 4, 8, 16});
    for (size_t i = 0; i < others.size(); i++) {
      offer(i == 0 ? "depth" : "breadth", others[i], {1, 2, 4, 8});
    }
  }

  bool halve_patch() {
    Expr longest;
    for (const Expr &variable : vars_) {
      const int size = shape_.patch[variable];
      if (size > 1 && size < extent(variable) && (!longest.defined() || size >= shape_.patch[longest])) {
        longest = variable;
      }
    }
    return longest.defined() && (shape_.patch[longest] /= 2, true);
  }

  void arrange_threads() {
    constexpr int large_patch = 16;
    const int usual = table_bytes_ > usual_table_bytes       ? 2 * usual_threads
                      : shape_.patch_points() >= large_patch ? usual_threads / 2
                                                             : usual_threads;
    int left = power_of_two_for(draft_.choose("threads", usual, {64, 128, 256, 512}), warp_size, most_threads);
    const auto give = [&](const Expr &variable, int most) {
      const double patches = extent(variable) / (shape_.patch[variable] * shape_.threads[variable]);
      const int count = power_of_two_for(patches, 1, std::min(most, left));
      shape_.threads[variable] *= count;
      left /= count;
    };
    give(x_, std::max(draft_.choose("row_threads",
                                    across_.defined()  ? 8
                                    : table_bytes_ > 0 ? 16
                                                       : warp_size,
                                    {8, 16, 32, 64}),
                      1));
    for (const Expr &variable : {across_, shape_.deep}) {
      if (variable.defined()) {
        give(variable, left);
      }
    }
    std::ranges::for_each(vars_.begin(), vars_.end(),
                          [&](const Expr &variable) { give(variable, variable == x_ ? 1 : left); });
    shape_.threads[x_] *= left;
    for (const Expr &variable : vars_) {
      shape_.tile[variable] = shape_.patch[variable] * shape_.threads[variable];
    }
  }

  Draft &draft_;
  FuncNode &head_;
  std::vector<Expr> vars_;
  /// The head with all the producers that it might well take in, and what those read.
  Group near_;
  std::vector<Member> sources_;
  /// The Var along a warp, and the one that a transposed source lies along.
  Expr x_, across_;
  /// How many loads of each point are gathers.
  double gathers_ = 0;
  double table_bytes_ = 0;
  TileShape shape_;
};

/// The nearest Funcs and inputs that a tile needs with a margin.
std::vector<Member> stencils_before(const Draft &draft) {
  constexpr size_t most_members = 8;
  Group group(draft.graph, draft.head);
  group.grow([&](const Member &member) {
    return group.members().size() < most_members &&
           std::ranges::all_of(member.reach, [](const Coordinate &side) { return side.offset.is_fixed; });
  });
  std::vector<Member> all = group.sources();
  all.insert(all.end(), group.members().begin(), group.members().end());
  std::erase_if(
      all, [](const Member &member) { return !has_margin(member) || !std::isfinite(points_in(member.reach, {})); });
  return all;
}

/// Doubles the threads along one Var at a time, for the fewest points of those Funcs over all the head's tiles.
void spread_for_least_margin(TileShape &shape, const FuncNode &head, const std::vector<Member> &stencils,
                             int row_threads, int threads) {
  const auto give = [&](const Expr &variable, int count) {
    shape.tile[variable] = shape.patch[variable] * (shape.threads[variable] = count);
  };
  const auto points_if_doubled = [&](const Expr &variable) {
    ExprMap<int> tile = shape.tile;
    tile[variable] *= 2;
    double tiles = 1, points = 0;
    std::ranges::for_each(head.vars(), [&](const Expr &v) { tiles *= std::ceil(head.span_of(v).extent() / tile[v]); });
    std::ranges::for_each(stencils, [&](const Member &member) { points += points_in(member.reach, tile); });
    return tiles * points;
  };
  const std::vector<Expr> vars = head.vars();
  std::ranges::for_each(vars, [&](const Expr &variable) { give(variable, 1); });
  give(shape.along, power_of_two_for(head.span_of(shape.along).extent() / shape.patch[shape.along], 1, row_threads));
  while (shape.thread_count() < threads) {
    const Expr best = std::ranges::min(vars, {}, points_if_doubled);
    give(best, 2 * shape.threads[best]);
  }
}

} // namespace

int TileShape::patch_points() const {
  return product_of(patch);
}

int TileShape::thread_count() const {
  return product_of(threads);
}

TileShape choose_tile_shape(Draft &draft) {
  return ShapeChooser(draft).choose();
}

std::vector<TileShape> shapes_for_sharing(const TileShape &usual, const Draft &draft) {
  const FuncNode &head = draft.head;
  const std::vector<Member> stencils = stencils_before(draft);
  std::vector<TileShape> shapes;
  if (stencils.empty() || !usual.deep.defined() || draft.is_cautious) {
    return shapes;
  }
  constexpr int least_blocks_of_an_sm = 8;
  for (const auto &[points, threads] : {std::pair(8, 256), {16, 256}, {32, 256}, {32, 512}}) {
    TileShape shape = usual;
    shape.is_for_sharing = true;
    shape.may_be_flat = false;
    int &depth = shape.patch[shape.deep];
    depth = std::max(points * depth / usual.patch_points(), 1);
    const bool is_too_costly =
        depth > usual.patch.at(usual.deep) && head.stages[0].operations * points > most_patch_operations;
    if (is_too_costly || head.points() < 1.0 * shape.patch_points() * threads * least_blocks_of_an_sm *
                                             draft.machine.gpu.usual_sm_count) {
      break;
    }
    const int narrowest = std::max(least_row_bytes / (shape.patch[shape.along] * head.narrowest_bytes), 4);
    for (const int row_threads : {warp_size, std::min(narrowest, warp_size)}) {
      spread_for_least_margin(shape, head, stencils, row_threads, threads);
      if (std::ranges::none_of(
              shapes, [&](const TileShape &other) { return other.tile == shape.tile && other.patch == shape.patch; })) {
        shapes.push_back(shape);
      }
    }
  }
  return shapes;
}

} // namespace sylvite::ir
