// Reductions by a tree of threads: a whole row to a block or a warp.
#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/recipes.h"
#include "autoschedule/recipes/row_parts.h"
#include "lang/program/copy_funcs.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

/// Reading a longer row again would not find it in the cache.
constexpr double cached_row_bytes = 48 * 1024;
/// A multiprocessor's threads then have 64 KB in hand.
constexpr double bytes_of_a_thread = 32;
/// A thread keeps no more points of a row than this, and none that cost little more than a load.
constexpr double most_kept_points = 32, least_kept_operations = 8;
constexpr size_t most_funcs_searched = 16;

class RowKernel {
public:
  RowKernel(Draft &draft, size_t inner_count, int period)
      : draft_(draft), writer_(draft.writer), head_(draft.head), rows_(draft, inner_count, period) {}

  bool gather() {
    if (!draft_.is_cautious && rows_.period == 1) {
      rows_.group.admit_outputs(rows_.outer.size(), head_.order.size());
      rows_.group.admit_shared_producers(rows_.outer.size() < head_.order.size() ? rows_.outer.size() : 0);
    }
    return rows_.grow() && !rows_.reductions.empty();
  }

  void write() {
    draft_.adopt(rows_.group);
    draft_.check = Draft::Check::Lowering;
    const StageNode &longest = (*std::ranges::max_element(rows_.reductions, {}, [](const FuncNode *each) {
                                 return each->stages[1].domain();
                               }))->stages[1];
    const int lanes = lanes_along(longest, rvars_by_density(longest)[0]);
    const double pieces = longest.domain() / lanes;
    const int usual = usual_threads_for(pieces, longest.domain());
    const int threads =
        power_of_two_for(draft_.choose("threads", usual, {32, 64, 128, 256, 512, 1024}), 1, most_threads);
    // Where the lanes are fewer, more turns keep as many loads in flight.
    const int whole = rows_.count > 1 ? whole_lanes(lanes, longest.spans.at(rvars_by_density(longest)[0])) : lanes;
    const int most_lanes = whole < lanes && draft_.choose("whole_lanes", 1, {0}) != 0 ? whole : 32;
    const int spread = std::max(lanes / most_lanes, 1);
    int usual_turns = std::min(power_of_two_for(pieces / threads, 1, lanes > 8 ? 2 : 4) * spread, 16);
    // A row that ends within a step has each of that step's loads guarded, and so waits for them one by one.
    if (!longest.spans.at(rvars_by_density(longest)[0]).is_fixed) {
      const double steps = pieces * spread / threads;
      usual_turns =
          static_cast<int>(std::clamp<double>(steps < usual_turns ? std::min(steps, 4.0) : steps, 1, usual_turns));
    }
    const int row_lanes = std::min(lanes, most_lanes);
    const std::vector<FuncNode *> kept = kept_in_registers(longest, threads);
    const int turns = kept.empty() ? draft_.choose("turns", usual_turns, {1, 2, 4, 8})
                                   : static_cast<int>(std::ceil(longest.domain() / row_lanes / threads));
    // Each thread must take the same points in every pass over what it keeps.
    const auto lanes_or = [&](int own) { return kept.empty() ? std::min(own, most_lanes) : row_lanes; };

    const Handle head = draft_.root();
    Term row;
    for (const FuncNode *output : draft_.heads) {
      Terms outer = writer_.loops(output->vars());
      Terms inner(outer.begin(), outer.end() - std::ssize(rows_.outer));
      outer.erase(outer.begin(), outer.begin() + std::ssize(inner));
      if (rows_.period > 1) {
        head.split(outer[0], outer[0], inner.emplace_back(writer_.part_of(outer[0], "i")), rows_.period);
      }
      const int own_lanes =
          std::max(16 / head_.narrowest_bytes, inner.empty() ? 1 : lanes_along(head_.stages[0], head_.vars()[0]));
      row = take_rows(draft_.stored(*output), inner, outer, {lanes_or(std::min(own_lanes, 16)), threads, turns});
      if (output != &head_) {
        const Handle sibling = draft_.stored(*output);
        (output->is_output ? sibling : sibling.compute_root()).call("compute_with", {head, row});
      }
    }
    for (const FuncNode *node : kept) {
      const Handle func = draft_.defining(*node).compute_at(head, row).store_in("Register");
      func.unroll({spread_over_threads(func, {writer_.loop(node->vars()[0])}, row_lanes, threads)});
    }
    const bool runs_online =
        kept.empty() && draft_.choose("online", pieces * 16 > cached_row_bytes ? 1 : 0, {0, 1}) != 0;
    std::vector<FuncNode *> followers;
    for (FuncNode *node : rows_.reductions) {
      if (std::ranges::count(followers, node) > 0) {
        continue;
      }
      const StageNode &stage = node->stages[1];
      Terms own_followers;
      for (FuncNode *other : runs_online && !draft_.is_cautious ? read_alongside(*node) : std::vector<FuncNode *>()) {
        followers.push_back(other);
        own_followers.push_back(draft_.defining(*other));
      }
      const std::vector<Expr> rvars = rvars_by_density(stage);
      const Handle func = draft_.defining(*node).compute_at(head, row).store_in("Register");
      reduce_over_threads(func.update(), writer_.loops(rvars), {lanes_or(lanes_along(stage, rvars[0])), threads, turns},
                          own_followers);
    }
    draft_.describe(concat(threads, " threads take a row, which later passes find in the cache."),
                    {{"Reduced across those threads", rows_.reductions},
                     {"Kept in their registers between the passes", kept},
                     {"Online, which saves a pass over a long row", followers}});
  }

private:
  int usual_threads_for(double pieces, double length) const {
    double row_bytes = 0;
    for (const Member &source : rows_.group.sources()) {
      row_bytes += source.node->points() * 2 > rows_.count * length ? length * source.node->bytes : 0;
    }
    // A second pass finds its row in L1 only if the rows that a multiprocessor has in hand are few.
    const bool reads_again =
        head_.points() > rows_.count || (rows_.reductions.size() > 1 && row_bytes <= cached_row_bytes);
    const double for_cache = reads_again ? std::min(std::max(row_bytes / bytes_of_a_thread, pieces / 4), 512.0)
                                         : std::min<double>(pieces / 4, usual_threads);
    // Few rows need more threads each to fill the GPU.
    const double wanted = std::min(pieces, std::max(for_cache, draft_.machine.enough_threads() / rows_.count));
    return power_of_two_for(wanted, 4, pieces * 16 > cached_row_bytes ? most_threads : 512);
  }

  /// The Funcs that several passes over a short row would otherwise compute again.
  std::vector<FuncNode *> kept_in_registers(const StageNode &longest, int threads) {
    const auto is_whole_row = [&](const Read &use) {
      const Expr along = use.at[use.source->order[0]].as_variable();
      const Span span = along.defined() ? use.reader->spans.at(along) : Span();
      return rows_.group.has(*use.reader->owner) && span.is_fixed && span.min == 0 &&
             span.extent() == longest.domain() && use.reader->rvars().size() <= 1;
    };
    std::vector<FuncNode *> kept, waiting{&head_};
    for (size_t i = 0; i < std::min(waiting.size(), most_funcs_searched); i++) {
      for (const Expr &read : reads_in(waiting[i]->func->definitions.back())) {
        FuncNode &node = draft_.graph.source_of(*waiting[i]->func, read);
        if ((node.state != FuncNode::State::Inlined && !rows_.group.has(node)) || node.has_updates() ||
            node.is_output || has_schedule(*node.func) ||
            std::ranges::count(waiting, &node) + std::ranges::count(kept, &node) > 0) {
          continue;
        }
        const bool is_kept = node.order.size() == rows_.outer.size() + 1 && node.uses.size() > 1 &&
                             !node.cannot_be_stored && node.stages[0].operations >= least_kept_operations &&
                             std::ranges::all_of(node.uses, is_whole_row);
        (is_kept ? kept : waiting).push_back(&node);
      }
    }
    const bool fits = longest.domain() * static_cast<double>(kept.size()) <= most_kept_points * threads &&
                      head_.order.size() <= rows_.outer.size() + 1 && rows_.period == 1 && !draft_.is_cautious;
    return !kept.empty() && fits && draft_.choose("keeps_rows", 1, {0}) != 0 ? kept : std::vector<FuncNode *>();
  }

  /// The reductions over the same row that this one reads.
  std::vector<FuncNode *> read_alongside(const FuncNode &node) const {
    std::vector<FuncNode *> found;
    for (std::vector<const FuncNode *> waiting{&node}; !waiting.empty();) {
      const StageNode &stage = waiting.back()->stages.back();
      waiting.pop_back();
      for (const Read &read : stage.reads) {
        if (std::ranges::count(rows_.reductions, read.source) > 0 && std::ranges::count(found, read.source) == 0) {
          found.push_back(read.source);
        } else if (rows_.group.has(*read.source) && !read.source->has_updates()) {
          waiting.push_back(read.source);
        }
      }
    }
    return found;
  }

  Draft &draft_;
  Writer &writer_;
  FuncNode &head_;
  RowGroup rows_;
};

/// How many neighbouring values of the Var share one point of a reduction; 1 if none do.
int find_period(const Draft &draft, const Expr &variable) {
  int period = 1;
  Group(draft.graph, draft.head).grow([&](const Member &member) {
    for (const Coordinate &side : member.reach) {
      period = is_reduction(*member.node) && side.uses(variable) ? std::max(period, period_of(side)) : period;
    }
    constexpr int farthest = 8;
    return !member.node->has_updates() && draft.head.index - member.node->index < farthest;
  });
  return period;
}

bool write_rows(Draft &draft, size_t inner, int period) {
  double row = period;
  for (size_t i = 0; i < inner; i++) {
    row *= draft.head.region[draft.head.order[i]].extent();
  }
  // One block must not be left with a whole large output.
  if (RowKernel kernel(draft, inner, period);
      kernel.gather() && (row <= quick_row || draft.head.points() / row >= draft.machine.gpu.usual_sm_count)) {
    kernel.write();
    return true;
  }
  return false;
}

} // namespace

bool reduce_rows(Draft &draft) {
  const std::vector<Expr> vars = draft.head.vars();
  // The longest rows that have a reduction take in the most.
  for (size_t inner = vars.size() + 1; inner-- > 0;) {
    const int period = inner < vars.size() && !draft.is_cautious ? find_period(draft, vars[inner]) : 1;
    if ((period > 1 && write_rows(draft, inner, period)) || write_rows(draft, inner, 1)) {
      return true;
    }
  }
  return false;
}

} // namespace sylvite::ir
