#include "lower/nest/regions.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/host/needed_stages.h"
#include "lower/nest/shared_loops.h"
#include "lower/nest/whole_tiles.h"

namespace sylvite::ir {

namespace {

/// Lets each RVar that has no range yet cover its domain. After rfactor, a specialization has RVars of its own.
void add_reduction_ranges(const Stage &stage, ExprMap<Interval> &ranges) {
  for (const ReductionVariable &r : stage.reduction) {
    ranges.try_emplace(r.variable, Interval{r.min, r.min + r.extent - 1});
  }
  for (const Specialization &specialization : stage.specializations) {
    add_reduction_ranges(specialization.stage, ranges);
  }
}

} // namespace

ExprMap<Interval> stage_ranges(const Function &function, const Stage &stage, const Box &region) {
  ExprMap<Interval> ranges;
  for (size_t d = 0; d < region.size(); d++) {
    ranges[function.variables[d]] = region[d];
  }
  add_reduction_ranges(stage, ranges);
  return ranges;
}

void refuse_unbounded(const std::string &reader, const std::string &array, size_t dimension, const Expr &index) {
  user_error(reader, " accesses ", array, " at an unbounded coordinate in dimension ", dimension, ": ", index,
             ". Bound it with clamp(), or cast it to a narrow type first.");
}

void RegionFinder::require(int function, const Box &region, const Expr &condition) {
  waiting_[function].add(condition, region, analyzer_);
}

/// A kernel's tiles keep one size. What they read of anything further out is predicated to the regions at its entry.
Expr RegionFinder::counts_if(StageId stage, int producer) const {
  return in_kernel() ? boolean(true) : needs_.of_reads(stage, producer);
}

void RegionFinder::require_reads(int function, int stage, ExprMap<Interval> ranges) {
  add_reduction_ranges(program_.functions[function].stages[stage], ranges);
  // After rfactor, a specialization may run along a Var that its stage scatters to.
  const Box *outer = place_.outer_region(function);
  for (size_t d = 0;
       outer != nullptr && !program_.functions[function].stages[stage].specializations.empty() && d < outer->size();
       d++) {
    ranges.try_emplace(program_.functions[function].variables[d], (*outer)[d]);
  }
  if (program_.functions[function].is_extern) {
    // These are the ranges of one of its own tiles.
    Box tile;
    std::ranges::transform(program_.functions[function].variables, std::back_inserter(tile),
                           [&](const Expr &variable) { return ranges.at(variable); });
    require(function, tile);
    return;
  }
  std::map<int, ConditionalHull> hulls;
  for (const CallGraph::Read &read : graph_.reads(function, stage)) {
    if (read.function != function && !place_.is_available(read.function)) {
      hulls[read.function].add(read.condition, box_of(read.load, function, stage, ranges), analyzer_);
    }
  }
  for (const auto &[producer, hull] : hulls) {
    require(producer, hull.box(analyzer_), counts_if({function, stage}, producer));
  }
  regions_.ranges[{function, stage}] = std::move(ranges);
}

void RegionFinder::finish(std::vector<Analyzer::Scope> &scopes) {
  while (!waiting_.empty()) {
    auto last = waiting_.extract(std::prev(waiting_.end()));
    int index = last.key();
    Box region = last.mapped().box(analyzer_);
    const Function &function = program_.functions[index];
    std::ranges::replace_if(region, [](const Interval &range) { return !range.is_bounded(); }, Interval::point(0));
    apply_explicit_bounds(index, region);
    std::vector<Box> &boxes = regions_.stages[index];
    boxes.resize(function.stages.size());
    if (function.is_extern) {
      ask_extern_stage(index, region, scopes);
      boxes[0] = std::move(region);
      continue;
    }
    const int last_stage = static_cast<int>(boxes.size()) - 1;
    std::vector<ExprMap<Interval>> ranges(boxes.size());
    for (int stage = last_stage; stage >= 0; stage--) {
      name_large_bounds(function, region, scopes);
      boxes[stage] = region;
      ranges[stage] = stage_ranges(function, function.stages[stage], region);
      ConditionalHull earlier;
      earlier.add(boolean(true), region, analyzer_);
      for (const CallGraph::Read &read : graph_.reads(index, stage)) {
        // These count even in a call with no steps, since a scan always starts from the points before its first.
        if (read.function == index && !is_false(analyzer_.simplify(has_iterations(function.stages[stage])))) {
          earlier.add(boolean(true), box_of(read.load, index, stage, ranges[stage]), analyzer_);
        }
      }
      region = earlier.box(analyzer_);
    }
    place_.narrow_ranges(index, ranges);
    for (int stage = last_stage; stage >= 0; stage--) {
      require_reads(index, stage, std::move(ranges[stage]));
    }
  }
}

Box RegionFinder::box_of(const Expr &load, int function, int stage, const ExprMap<Interval> &ranges) {
  // The tensor cores read whole tiles, wherever the reduction ends. A stage that joins midway takes its partner's
  // tiles.
  const Function &reader = program_.functions[function];
  const bool follows_update = reader.leader >= 0 && reader.role != Following::Copy;
  const Stage &loops = follows_update ? program_.functions[reader.leader].stages[1] : reader.stages[stage];
  const bool ignores_end =
      in_kernel() && (!loops.schedule.matmul_loops.empty() || joins_midway(program_, {function, stage}));
  const int source = graph_.element_of(load).function;
  const Expr read = in_kernel() && place_.is_computed_here(source)
                        ? clamped_if_diagonal(load, source, {function, stage}, program_, graph_, *place_.kernel_entry)
                        : load;
  Box box;
  for (const Expr &given : indices_of(read)) {
    const Expr index = ignores_end && !given->reads_memory ? without_promises(given) : given;
    if (index.op() == Op::Undefined) {
      box.emplace_back();
      continue;
    }
    Interval interval = analyzer_.bounds(place_.fix_index({function, stage}, index, ranges), ranges);
    if (!interval.is_bounded()) {
      refuse_unbounded(stage_name(program_.functions[function], stage), load->entity->name, box.size(), index);
    }
    box.push_back(std::move(interval));
  }
  return box;
}

void RegionFinder::apply_explicit_bounds(int index, Box &region) {
  const Function &function = program_.functions[index];
  bool is_here = place_.is_computed_here(index);
  for (size_t d = 0; d < function.schedule.dimensions.size(); d++) {
    const DimensionSchedule &bound = function.schedule.dimensions[d];
    const Interval needed = region[d];
    Interval given{bound.min.defined() ? bound.min : needed.min, needed.max};
    // An extent alone speaks of one realization, not of all those that a place further out sees.
    bool has_extent = bound.extent.defined() && (bound.min.defined() || is_here);
    if (has_extent) {
      given.max = given.min + bound.extent - 1;
    }
    if (bound.min.defined() ? place_.is_root : has_extent) {
      std::vector<Expr> message{string_constant(concat("The bounds given for ", function.name, " in ",
                                                       function.variables[d], " do not cover what is needed"))};
      if (!in_kernel()) {
        message.insert(message.end(),
                       {string_constant(": they are "), given.min, string_constant(" to "), given.max,
                        string_constant(", but it is used from "), needed.min, string_constant(" to "), needed.max});
      }
      Expr shortfall = analyzer_.simplify(max(given.min - needed.min, needed.max - given.max));
      regions_.checks.emplace_back(Assert{shortfall <= 0, sylvite_error_code_explicit_bounds_too_small, message});
    }
    if (bound.modulus.defined() && is_here) {
      if (bound.remainder.defined()) {
        given.min = (given.min - bound.remainder) / bound.modulus * bound.modulus + bound.remainder;
      }
      given.max = given.min + ceil_div(given.max - given.min + 1, bound.modulus) * bound.modulus - 1;
    }
    region[d] = {analyzer_.simplify(given.min), analyzer_.simplify(given.max)};
  }
}

/// Keeps the bounds of a long chain of stages from growing with it. The min and the extent are named, not the max, so
/// that a constant extent stays in sight. A kernel's bounds stay inline, since the GPU passes move its code about.
void RegionFinder::name_large_bounds(const Function &function, Box &region, std::vector<Analyzer::Scope> &scopes) {
  constexpr uint32_t deepest_unnamed = 14;
  for (size_t d = 0; d < region.size() && !in_kernel() && place_.names_bounds; d++) {
    if (std::max(region[d].min->depth, region[d].max->depth) <= deepest_unnamed) {
      continue;
    }
    auto named = [&](const Expr &value, const char *what) {
      if (value->depth == 0) {
        return value;
      }
      Expr variable = program_.symbols.variable(concat(function.name, '.', function.variables[d], '.', what));
      regions_.lets.emplace_back(variable, value);
      scopes.push_back(analyzer_.define(variable, value));
      return variable;
    };
    Expr extent = named(analyzer_.simplify(region[d].max - region[d].min + 1), "extent");
    Expr first = named(region[d].min, "min");
    region[d] = {first, analyzer_.simplify(first + extent - 1)};
  }
}

} // namespace sylvite::ir
