#include "autoschedule/analysis/accesses.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "gpu/threads/block_shape.h"
#include "lang/schedule/associativity.h"

namespace sylvite::ir {

namespace {

double bytes_along(const StageNode &stage, const Expr &variable) {
  double bytes = 0;
  for (const Read &read : stage.reads) {
    const double slope = std::abs(dense_slope(*read.source, read.at, variable));
    bytes += slope > 0 && slope <= 4 ? read.source->points() * read.source->bytes : 0;
  }
  // A warp's accesses gain little from a short run.
  return bytes * std::min(stage.spans.at(variable).extent() / 16, 1.0);
}

/// Returns whether `node` reads any.
bool add_followers(const FuncNode &leader, const FuncNode &node, int depth, OnlineFollowers &found) {
  constexpr int deepest = 4;
  bool reads_any = false;
  for (const Read &read : node.stages.back().reads) {
    FuncNode &source = *read.source;
    if (std::ranges::count(found.reductions, &source) + std::ranges::count(found.between, &source) > 0) {
      reads_any = true;
    } else if (source.state != FuncNode::State::Open || source.is_output || source.stays_at_root || depth == deepest) {
      continue;
    } else if (is_reduction(source)
                   ? source.points() == leader.points() && source.stages[1].domain() == leader.stages[1].domain()
                   : !source.has_updates() && add_followers(leader, source, depth + 1, found)) {
      (source.has_updates() ? found.reductions : found.between).push_back(&source);
      reads_any = true;
    }
  }
  return reads_any;
}

} // namespace

double dense_slope(const FuncNode &source, const Point &at, const Expr &variable) {
  return at.empty() ? 0 : at[source.order[0]].slope(variable);
}

int lanes_along(const StageNode &stage, const Expr &variable) {
  double lanes = 1;
  for (const Read &read : stage.reads) {
    const double slope = std::abs(dense_slope(*read.source, read.at, variable));
    // A table of a group's scales has a small slope too, and is no reason for more.
    if (slope >= 1.0 / 8) {
      lanes = std::max(lanes, widest_access_bytes / (slope * read.source->narrowest_bytes));
    }
  }
  return power_of_two_for(std::min(lanes, stage.spans.at(variable).extent()), 1, 32);
}

int whole_lanes(int lanes, const Span &row) {
  return row.is_guess || row.extent() > INT32_MAX ? lanes : std::gcd(lanes, static_cast<int>(row.extent()));
}

bool is_large_table(const FuncNode &source, const Point &reach) {
  constexpr double least_bytes = 1024, most_bytes = 64 * 1024;
  const double bytes = points_in(reach, {}) * source.bytes;
  return source.func != nullptr && bytes >= least_bytes && bytes <= most_bytes &&
         std::ranges::any_of(reach, is_lookup) &&
         std::ranges::all_of(reach, [](const Coordinate &side) { return side.offset.is_fixed; });
}

std::vector<Expr> rvars_by_density(const StageNode &stage) {
  std::vector<Expr> rvars = stage.rvars();
  const auto densest = std::ranges::max_element(rvars, {}, [&](const Expr &r) { return bytes_along(stage, r); });
  if (densest != rvars.end()) {
    std::rotate(rvars.begin(), densest, densest + 1);
  }
  return rvars;
}

bool reduces_along_rows(const StageNode &stage) {
  const std::vector<Expr> rvars = rvars_by_density(stage);
  return !rvars.empty() && std::ranges::all_of(stage.vars(), [&](const Expr &variable) {
    return bytes_along(stage, variable) <= bytes_along(stage, rvars[0]);
  });
}

Expr longest_rvar(const StageNode &stage) {
  const std::vector<Expr> rvars = stage.rvars();
  return *std::ranges::max_element(std::views::reverse(rvars), {},
                                   [&](const Expr &r) { return stage.spans.at(r).extent(); });
}

Expr rvar_to_cut(const StageNode &stage, int pieces, int step) {
  const std::vector<Expr> rvars = rvars_by_density(stage);
  const auto pieces_of = [&](const Expr &r) { return stage.spans.at(r).extent() / (r == rvars[0] ? step : 1); };
  const Expr longest = longest_rvar(stage);
  return pieces_of(longest) >= pieces ? longest : *std::ranges::max_element(rvars, {}, pieces_of);
}

bool is_fold(const StageNode &stage) {
  const FuncNode &owner = *stage.owner;
  if (stage.definition->reduction.empty() || owner.has_effects ||
      stage.definition->values.size() != owner.func->types.size()) {
    return false;
  }
  const std::optional<Fold> fold = find_fold(*owner.func, *stage.definition);
  return fold && (fold->is_commutative || fold->contest);
}

bool is_reduction(const FuncNode &node) {
  return node.stages.size() == 2 && node.is_pointwise() && is_fold(node.stages[1]);
}

double largest_source(const StageNode &stage) {
  double points = 0;
  std::ranges::for_each(stage.reads, [&](const Read &read) { points = std::max(points, read.source->points()); });
  return points;
}

OnlineFollowers followers_of(const FuncNode &reduction) {
  OnlineFollowers found;
  add_followers(reduction, reduction, 0, found);
  return found;
}

bool has_small_domain(const StageNode &stage) {
  constexpr double most_operations = 600;
  // Of a larger window, one row at a time is enough, and takes far fewer registers.
  // A long run is worth unrolling only if neighbouring points share its reads.
  const bool has_window = std::ranges::any_of(stage.reads, [](const Read &read) { return slides(read.at); });
  const double most_iterations = !has_window ? 16 : stage.rvars().size() > 1 ? 32 : 64;
  return std::ranges::all_of(stage.rvars(), [&](const Expr &r) { return stage.spans.at(r).is_fixed; }) &&
         (stage.domain() == 1 ||
          (stage.domain() <= most_iterations && stage.domain() * stage.operations <= most_operations));
}

int power_of_two_for(double count, int least, int most) {
  int power = least;
  while (power < count && power < most) {
    power *= 2;
  }
  return power;
}

} // namespace sylvite::ir
