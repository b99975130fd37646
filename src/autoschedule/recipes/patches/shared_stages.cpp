#include "autoschedule/recipes/patches/shared_stages.h"

#include <algorithm>

#include "autoschedule/analysis/accesses.h"
#include "autoschedule/recipes/gpu_loops.h"
#include "autoschedule/recipes/patches/windows.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

namespace {

/// For finding a point's place, for storing it, and for a barrier.
constexpr double place_operations = 6, store_operations = 2, barrier_operations = 30;
constexpr double shared_load_operations = load_operations + 1;
constexpr double most_stage_operations = 1500, most_run_registers = 56;
constexpr int longest_run = 16;
/// What runs must save to be worth their registers.
constexpr double least_gain_of_runs = 1.2;

bool can_be_unrolled(const FuncNode &node) {
  return node.is_pointwise() && std::ranges::all_of(node.stages, has_small_domain);
}

double words_of(const FuncNode &node) {
  return std::ceil(node.bytes / 4.0);
}

struct Work {
  double operations = 0, registers = 0;
};

/// Of a thread that makes these points, and loads each of their windows once. `load_cost` prices a load of a source.
Work work_of(const FuncNode &node, const Patch &patch, Callback<double(const FuncNode &)> load_cost) {
  const double points = points_in(patch.box, patch.sides);
  Work work;
  for (const StageNode &stage : node.stages) {
    // A sum stays in a register, so it loads nothing of its own.
    const double own_load = stage.definition->index > 0 ? load_operations : 0;
    work.operations +=
        points * stage.domain() * (stage.operations - own_load + static_cast<double>(stage.reads.size()));
    for (const auto &[source, loads] : loads_of(stage, patch)) {
      const double reads =
          points * stage.domain() * static_cast<double>(std::ranges::count(stage.reads, source, &Read::source));
      work.operations += loads * load_cost(*source) - reads * shared_load_operations;
      work.registers += loads * words_of(*source);
    }
  }
  return work;
}

} // namespace

SharedStages::SharedStages(Draft &draft, const Group &group, const TileShape &shape)
    : draft_(draft), group_(group), shape_(shape), has_runs_(shape.has_runs && !draft.is_cautious) {}

bool SharedStages::is_unrolled(const FuncNode &node, const Point &box, const Expr &variable) const {
  const Coordinate &side = side_of(node, box, variable);
  const double extent = side.extent(shape_.tile);
  // Neighbours that read the same coarser points share those loads.
  const auto is_coarser = [&](const Read &read) {
    return std::ranges::all_of(read.at,
                               [&](const Coordinate &index) { return std::abs(index.slope(variable)) <= 0.25; });
  };
  return side.is_affine &&
         ((extent <= 4 && extent == side.extent(shape_.patch)) ||
          (extent <= 8 && !node.has_updates() && std::ranges::all_of(node.stages[0].reads, is_coarser) &&
           2 * points_in(box, shape_.tile) >= extent * shape_.thread_count()));
}

double SharedStages::operations_without_runs(const Member &member) const {
  const FuncNode &node = *member.node;
  const Point box = group_.footprint(member);
  double operations = 0;
  for (const StageNode &stage : node.stages) {
    Point spread;
    // A thread takes all of a short side that the reads ignore, whose points share most of their work.
    double repeats = 1;
    for (const Expr &variable : stage.vars()) {
      const Coordinate &side = side_of(node, box, variable);
      const bool is_shared =
          side.steps.empty() && side.extent({}) <= 4 && !stage.reads.empty() &&
          std::ranges::none_of(stage.reads, [&](const Read &read) { return moves_with(read.at, variable); });
      repeats *= is_shared ? 1 + (side.extent({}) - 1) / 4 : 1;
      spread.insert(spread.end(), is_shared ? 0 : 1, side);
    }
    const double turns = std::ceil(points_in(spread, shape_.tile) / shape_.thread_count());
    const double of_point = repeats * stage.domain() * (stage.operations + static_cast<double>(stage.reads.size()));
    operations += turns * (of_point + place_operations + store_operations) + barrier_operations;
  }
  return operations;
}

/// In global memory, each lane of a run along the rows has a sector of its own.
double SharedStages::load_cost(const FuncNode &source, const FuncNode &owner, const Run &run) const {
  const bool may_be_shared = is_settled_ ? has(source) : source.state == FuncNode::State::Open && !source.stays_at_root;
  const double stride = run.along == owner.vars()[0] ? run.sides.at(run.along) * source.bytes : 0;
  return may_be_shared ? shared_load_operations : std::max(2 * shared_load_operations, stride);
}

SharedStages::Run SharedStages::run_along(const FuncNode &node, const Point &box, const Expr &along, int length) const {
  Run run{along};
  double count = 1;
  for (const Expr &variable : node.func->variables) {
    const Coordinate &side = side_of(node, box, variable);
    const int extent = static_cast<int>(side.extent(shape_.tile));
    const int points = variable == along ? length : is_unrolled(node, box, variable) ? extent : 1;
    run.sides[variable] = points;
    count *= std::ceil(1.0 * extent / points);
    // The extent of a tile whose coordinates are rounded may be off by one.
    const bool is_exact = side.is_affine || side.steps.empty() || is_lookup(side);
    run.has_tail = run.has_tail || (variable == along && (extent % points != 0 || !is_exact));
  }
  const Patch patch{own_point(node), run.sides, node.stages[0].spans};
  const Work work = work_of(node, patch, [&](const FuncNode &source) { return load_cost(source, node, run); });
  // Warps that have no run cost nothing, but the block waits for the others.
  const double turns = count / shape_.thread_count();
  run.turns = (turns + std::ceil(turns)) / 2;
  if (work.registers <= most_run_registers && work.operations <= most_stage_operations) {
    const double stores = points_in(patch.box, run.sides) * store_operations;
    run.operations = run.turns * (work.operations + stores + place_operations) + barrier_operations;
  }
  return run;
}

SharedStages::Run SharedStages::best_run(const Member &member) const {
  const FuncNode &node = *member.node;
  const Point box = group_.footprint(member);
  Run by_points{.operations = operations_without_runs(member)};
  // A run takes bytes one at a time, where a patch loads them packed.
  if (!has_runs_ || node.narrowest_bytes == 1 || !can_be_unrolled(node) || member.node == &draft_.head ||
      node.is_output) {
    return by_points;
  }
  Run best;
  bool is_dense = true;
  for (const Expr &variable : node.vars()) {
    if (is_unrolled(node, box, variable)) {
      continue;
    }
    const double extent = side_of(node, box, variable).extent(shape_.tile);
    // Along rows, only an odd length puts the threads of a warp in different banks.
    for (int length = is_dense ? 3 : 2; length <= std::min<double>(longest_run, extent); length += is_dense ? 2 : 1) {
      Run run = run_along(node, box, variable, length);
      best = run.operations < best.operations ? std::move(run) : std::move(best);
    }
    is_dense = false;
  }
  return best.operations * least_gain_of_runs < by_points.operations ? best : by_points;
}

std::optional<SharedStages::Place> SharedStages::place_in_run(const FuncNode &node) const {
  std::optional<Place> place;
  for (const Read &use : node.uses) {
    const auto reader = places_.find(use.reader->owner);
    if (reader == places_.end() || (place && place->owner != reader->second.owner) ||
        !runs_.at(reader->second.owner).along.defined()) {
      return std::nullopt;
    }
    const auto &[owner, box] = reader->second;
    const std::vector<Member> window = windows_of(*use.reader->owner, box, {use}, owner->stages[0].spans);
    if (window.empty()) {
      return std::nullopt;
    }
    place = place ? place : Place{owner, window[0].reach};
    for (size_t d = 0; d < use.at.size(); d++) {
      place->box[d] = hull(place->box[d], window[0].reach[d], owner->stages[0].spans);
    }
  }
  const auto is_constant = [](const Coordinate &side) { return side.is_affine && side.offset.is_fixed; };
  return place && can_be_unrolled(node) && std::ranges::all_of(place->box, is_constant) ? place : std::nullopt;
}

double SharedStages::operations_if_shared(const Member &member) const {
  return best_run(member).operations;
}

double SharedStages::operations_if_in_run(const Member &member) const {
  const FuncNode &node = *member.node;
  const std::optional<Place> place = place_in_run(node);
  if (!place || node.is_output) {
    return infinity;
  }
  const Run &run = runs_.at(place->owner);
  const double operations =
      work_of(node, {place->box, run.sides, place->owner->stages[0].spans}, [&](const FuncNode &source) {
        return load_cost(source, *place->owner, run);
      }).operations;
  const double points = points_in(place->box, run.sides);
  const bool fits = run_registers_.at(place->owner) + points * words_of(node) <= 2 * most_run_registers &&
                    operations <= most_stage_operations;
  // Its readers were charged for loading it.
  return fits ? run.turns * std::max(operations - points * shared_load_operations, 0.0) : infinity;
}

void SharedStages::add_shared(const Member &member) {
  shared_.push_back(member.node);
  places_[member.node] = {member.node, own_point(*member.node)};
  runs_[member.node] = best_run(member);
  run_registers_[member.node] = 0;
}

void SharedStages::add_to_run(const Member &member) {
  in_runs_.push_back(member.node);
  const Place &place = places_[member.node] = place_in_run(*member.node).value_or(Place());
  run_registers_.at(place.owner) += points_in(place.box, runs_.at(place.owner).sides) * words_of(*member.node);
}

void SharedStages::settle_runs() {
  is_settled_ = true;
  for (const Member &member : group_.members()) {
    if (const auto run = runs_.find(member.node); run != runs_.end() && run_registers_.at(member.node) == 0) {
      run->second = best_run(member);
    }
  }
}

/// Also gives the Func its order in storage.
std::vector<Expr> SharedStages::loop_order(const Handle &func, const FuncNode &node, const Point &box) const {
  // Neighbouring threads then use neighbouring banks, wherever an update scatters to.
  std::vector<Expr> order = node.vars();
  const std::vector<Expr> last = node.stages.back().vars();
  std::ranges::stable_partition(
      order, [&](const Expr &v) { return std::ranges::count(last, v) > 0 && !is_unrolled(node, box, v); });
  // A short lookup's entries lie side by side instead, so that wide accesses can read them.
  std::vector<Expr> storage = order;
  const auto is_short_lookup = [&](const Expr &v) {
    return is_lookup(side_of(node, box, v)) && side_of(node, box, v).extent({}) <= warp_size;
  };
  if (node.is_pointwise() && std::ranges::any_of(order, is_short_lookup)) {
    std::ranges::stable_partition(storage, is_short_lookup);
    std::ranges::stable_partition(
        storage, [&](const Expr &v) { return side_of(node, box, v).steps.empty() && is_unrolled(node, box, v); });
  }
  if (storage != node.func->variables) {
    func.call("reorder_storage", draft_.writer.loops(storage));
  }
  return runs_.at(&node).along.defined() ? storage : order;
}

void SharedStages::write(const Member &member, const Term &block) {
  FuncNode &node = *member.node;
  const Handle func = draft_.defining(node);
  if (places_.at(&node).owner != &node) {
    return write_in_run(func, node);
  }
  const Point box = group_.footprint(member);
  // A sum is made in registers and then stored. So are points with guards of their own, which could share no loads.
  const bool has_run = runs_.at(&node).along.defined();
  const bool is_made_first = has_run && (node.has_updates() || runs_.at(&node).has_tail);
  const Handle value = is_made_first ? func.make(name_of(node) + "_value", "cache_write") : func;
  func.compute_at(draft_.stored(draft_.head), block).store_in("GPUShared");
  const std::vector<Expr> order = loop_order(func, node, box);
  if (!has_run) {
    return write_by_points(func, node, box, order);
  }
  write_by_runs(func, node, box, order);
  if (is_made_first) {
    write_in_run(value, node);
  }
}

void SharedStages::write_by_points(const Handle &func, const FuncNode &node, const Point &box,
                                   const std::vector<Expr> &order) {
  Writer &writer = draft_.writer;
  for (const StageNode &stage : node.stages) {
    const Handle handle = func.stage(stage.definition->index);
    Terms unrolled, spread;
    double points = 1;
    for (const Expr &variable : order) {
      if (std::ranges::count(stage.vars(), variable) > 0) {
        (is_unrolled(node, box, variable) ? unrolled : spread).push_back(writer.loop(variable));
        points *= side_of(node, box, variable).extent(shape_.tile);
      }
    }
    if (!spread.empty()) {
      const Term turn =
          spread_over_threads(handle, spread, 1, shape_.thread_count(), unrolled + writer.loops(stage.rvars()));
      const double code = points / shape_.thread_count() * stage.domain() * stage.operations;
      handle.unroll(code <= most_stage_operations && !draft_.is_cautious ? Terms{turn} : Terms());
    }
    unroll_reduction(handle, stage, unrolled);
  }
}

void SharedStages::write_by_runs(const Handle &func, FuncNode &node, const Point &box, const std::vector<Expr> &order) {
  Writer &writer = draft_.writer;
  const Run &run = runs_.at(&node);
  Terms unrolled, spread;
  for (const Expr &variable : order) {
    (is_unrolled(node, box, variable) ? unrolled : spread).push_back(writer.loop(variable));
  }
  const Term along = writer.loop(run.along);
  func.split(along, along, unrolled.emplace_back(writer.part_of(along, "p")), run.sides.at(run.along));
  const Term turn = spread_over_threads(func, spread, 1, shape_.thread_count(), unrolled);
  func.unroll(unrolled);
  run_loops_.emplace(&node, std::pair(func, turn));
}

void SharedStages::write_in_run(const Handle &func, FuncNode &node) {
  const Place &place = places_.at(&node);
  const auto &[owner, turn] = run_loops_.at(place.owner);
  keep_in_registers(func.compute_at(owner, turn), node, place.box, runs_.at(place.owner).sides);
}

} // namespace sylvite::ir
