#include "lower/nest/build_loop_nests.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/program/func_arrays.h"
#include "lang/program/limits.h"
#include "lower/host/check_coordinates.h"
#include "lower/host/entry_values.h"
#include "lower/host/extern_stages.h"
#include "lower/host/memoize.h"
#include "lower/host/needed_stages.h"
#include "lower/host/prefetches.h"
#include "lower/nest/build_stores.h"
#include "lower/nest/followers.h"
#include "lower/nest/lane_loops.h"
#include "lower/nest/level_errors.h"
#include "lower/nest/live_regions.h"
#include "lower/nest/mask_operands.h"
#include "lower/nest/narrow_loops.h"
#include "lower/nest/schedule_checks.h"
#include "lower/nest/settle_choices.h"
#include "lower/nest/shared_loops.h"
#include "lower/nest/site.h"
#include "lower/nest/slide_window.h"
#include "lower/nest/stage_body.h"
#include "lower/nest/stage_loops.h"
#include "lower/nest/stage_order.h"
#include "lower/nest/warm_up.h"
#include "lower/size_budget.h"

namespace sylvite::ir {

namespace {

/// Asks for what these stages read in one iteration of their outermost `fixed` loops.
auto ask_within(const std::vector<Nest *> &nests, size_t fixed, bool whole_tiles) {
  return [nests, fixed, whole_tiles](RegionFinder &finder) {
    for (const Nest *nest : nests) {
      const ExprMap<Interval> ranges = nest->loops.ranges(fixed, whole_tiles);
      finder.require_reads(nest->function, nest->stage_index, ranges);
      if (nest->followers != nullptr && fixed <= nest->followers->step() + 1 && nest->stage_index > 0) {
        nest->followers->require_reads(finder, ranges);
      }
    }
  };
}

class NestBuilder {
public:
  explicit NestBuilder(Module &module)
      : module_(module), program_(module.program), graph_(program_), needs_(program_, graph_),
        storage_(program_.functions.size()), fixed_(program_, graph_, storage_, needs_, analyzer_),
        live_(program_, graph_, needs_, fixed_, analyzer_), deciding_(deciding_variables(program_)) {
    for (int index = 0; index < std::ssize(program_.functions); index++) {
      const FunctionSchedule &schedule = program_.functions[index].schedule;
      for (const Level *level : {&schedule.compute, &schedule.store, &schedule.hoist}) {
        if (level->kind == Level::Kind::Loop) {
          used_loops_.emplace(level->function, level->loop);
        }
      }
    }
  }

  Stmt build_root() {
    Site root;
    return build_site(
        root,
        [&](RegionFinder &finder) {
          for (int index = 0; index < std::ssize(program_.functions); index++) {
            if (program_.functions[index].is_output) {
              finder.require(index, output_region(program_.functions[index]));
            }
          }
        },
        nullptr, [&] { return touch_entry_values(program_); });
  }

private:
  Box output_region(const Function &output) const {
    Box region;
    for (const auto &dimension : std::ranges::find(program_.buffers, output.arrays[0], &BufferArgument::array)->shape) {
      region.push_back({dimension.min, dimension.min + dimension.extent - 1});
    }
    return region;
  }

  /// An unscheduled Func with updates is computed for each point of each stage that reads it.
  bool is_computed_for_each_point(int function, const Nest *innermost_of) const {
    function = program_.functions[function].leader >= 0 ? program_.functions[function].leader : function;
    auto is_use = [&](const CallGraph::Read &read) { return read.function == function; };
    return innermost_of != nullptr && function != innermost_of->function &&
           program_.functions[function].schedule.compute.kind == Level::Kind::Inlined &&
           std::ranges::any_of(graph_.reads(innermost_of->function, innermost_of->stage_index), is_use);
  }

  /// Stores and computes the Funcs that belong at `site`, then runs `inner`.
  Stmt build_site(Site &site, Callback<void(RegionFinder &)> ask, const Nest *innermost_of, Callback<Stmt()> inner) {
    auto is_at = [&](int function, Level FunctionSchedule::*which) {
      const Level &level = program_.functions[function].schedule.*which;
      return level.kind == Level::Kind::Inlined ? is_computed_for_each_point(function, innermost_of)
                                                : site.is_at(level);
    };
    auto is_available = [&](int function) {
      return storage_[function].computed_at != nullptr &&
             program_.functions[function].schedule.compute.kind != Level::Kind::Inlined;
    };
    auto is_computed_here = [&](int function) { return is_at(function, &FunctionSchedule::compute); };
    bool in_kernel = site.kernel_entry != nullptr;
    auto outer_region = [&](int function) { return site.outer_region(function); };
    ScopeStack names;
    auto fix_index = [&](StageId stage, const Expr &index, const ExprMap<Interval> &ranges) {
      return fixed_.fix_index(site, stage, index, ranges, names);
    };
    auto narrow_ranges = [&](int function, std::vector<ExprMap<Interval>> &ranges) {
      if (const Site *stored_at = storage_[function].stored_at; stored_at != nullptr && is_computed_here(function)) {
        if (const auto window = advance_scan(program_, graph_, function, site, *stored_at, analyzer_)) {
          narrow_to_progress(program_.functions[function], *window->progress, in_kernel, ranges, analyzer_);
        }
      }
    };
    RegionFinder finder(program_, graph_, needs_, analyzer_,
                        {is_available, is_computed_here, outer_region, fix_index, narrow_ranges, site.depth == 0,
                         in_kernel ? &site.kernel_entry->regions : nullptr},
                        site.regions);
    ask(finder);
    finder.finish(names.scopes);
    if (site.depth == 0) {
      module_.coordinate_checks = check_coordinates(program_, site.regions, needs_, analyzer_);
    }

    std::vector<std::pair<int, Storage>> outer_storage;
    std::vector<Allocate> allocates;
    std::vector<Realize> realizes;
    for (const auto &[function, boxes] : site.regions.stages) {
      bool hoists = is_at(function, &FunctionSchedule::hoist);
      bool stores = is_at(function, &FunctionSchedule::store);
      if (hoists || stores || is_computed_here(function)) {
        outer_storage.emplace_back(function, storage_[function]);
      }
      if (hoists) {
        const FunctionSchedule &schedule = program_.functions[function].schedule;
        bool needs_lifting =
            schedule.ring_slots > 1 && schedule.hoist == schedule.compute && site.kind != LoopKind::GPUBlock;
        allocate(function, site, needs_lifting ? site.rings : allocates);
        check_ring(program_, function, site);
      }
      if (stores) {
        check_outer_level(program_, function, storage_[function].hoisted_at, site, &FunctionSchedule::hoist);
        // Hoisted storage may enclose several such places, each with a shape of its own.
        if (const Storage hoisted = storage_[function]; !realized_.insert(hoisted.arrays[0]->id).second) {
          allocate(function, *hoisted.hoisted_at, *hoisted.allocates);
        }
        storage_[function].stored_at = &site;
        if (!program_.functions[function].is_output) {
          realizes.push_back({storage_[function].arrays, function, {}});
        }
      }
    }
    std::vector<Stmt> steps = site.regions.checks;
    const size_t first_step = steps.size();
    compute(order_of_computing(program_, graph_, site.regions, is_computed_here), site, steps);
    steps.push_back(inner());
    for (const auto &[variable, value] : std::views::reverse(site.decisions)) {
      const Stmt decided =
          Let{variable, value, block({steps.begin() + static_cast<ptrdiff_t>(first_step), steps.end()})};
      steps.resize(first_step);
      steps.push_back(decided);
    }
    for (auto &[function, storage] : outer_storage) {
      storage_[function] = std::move(storage);
    }
    return enclose(block(std::move(steps)), realizes, allocates, site.regions);
  }

  Stmt enclose(Stmt body, std::vector<Realize> &realizes, std::vector<Allocate> &allocates, const Regions &regions) {
    for (size_t i = realizes.size(); i-- > 0;) {
      realizes[i].body = body;
      if (auto folds = folds_.extract(realizes[i].arrays[0]->id)) {
        realizes[i].folds = std::move(folds.mapped());
      }
      body = std::move(realizes[i]);
    }
    for (size_t i = allocates.size(); i-- > 0;) {
      allocates[i].body = body;
      body = std::move(allocates[i]);
    }
    for (size_t i = regions.lets.size(); i-- > 0;) {
      body = Let{regions.lets[i].first, regions.lets[i].second, body};
    }
    return body;
  }

  /// Each place that stores a Func gets Arrays of its own.
  void allocate(int index, const Site &site, std::vector<Allocate> &allocates) {
    const Function &function = program_.functions[index];
    Storage &storage = storage_[index] = {};
    storage.hoisted_at = &site;
    storage.allocates = &allocates;
    if (function.is_output) {
      storage.arrays = function.arrays;
      return;
    }
    for (const ArrayRef &array : function.arrays) {
      storage.arrays.push_back(array_like(*array, array->memory, program_.symbols));
      owners_[storage.arrays.back()->id] = index;
      allocates.push_back({.array = storage.arrays.back(), .layout = {}, .body = {}});
      allocates.back().is_async = function.schedule.async && site.kernel_entry != nullptr;
      allocates.back().is_shared_by_lanes = has_lane_loop(function);
      allocates.back().ring_slots = function.schedule.ring_slots > 1 ? function.schedule.ring_slots : 0;
    }
  }

  /// Appends the stages of the Functions that are computed at `site`.
  void compute(std::vector<int> functions, Site &site, std::vector<Stmt> &steps) {
    std::map<int, Expr> recalled;
    std::map<int, Stmt> remembered;
    for (int function : functions) {
      if (program_.functions[function].schedule.is_memoized) {
        check_outer_level(program_, function, storage_[function].stored_at, site, &FunctionSchedule::store);
        const CacheCalls memo = memoize(module_, function, storage_[function], site);
        recalled[function] =
            site.decisions.emplace_back(program_.symbols.variable("is_recalled", Bool()), memo.recall).first;
        remembered[function] = memo.remember;
      }
    }
    const std::map<int, LiveRegion> live = live_.at(site, functions, recalled);

    std::map<int, Window> windows;
    for (int function : functions) {
      Storage &storage = storage_[function];
      check_outer_level(program_, function, storage.stored_at, site, &FunctionSchedule::store);
      storage.computed_at = &site;
      Window &window = windows[function] =
          slide_window(program_, graph_, function, site, *storage.stored_at, analyzer_);
      steps.insert(steps.end(), window.checks.begin(), window.checks.end());
      if (live.contains(function)) {
        live_.narrow(function, live.at(function), site, window);
      }
      std::vector<Expr> &folds = folds_.try_emplace(storage.arrays[0]->id, window.folds).first->second;
      folds = common_folds(folds, window.folds);
    }
    // Followers have their storage here, but run in their leaders' loops.
    std::erase_if(functions, [&](int function) { return program_.functions[function].leader >= 0; });
    Followers *followers = site.nest != nullptr ? site.nest->followers : nullptr;
    if (followers != nullptr && site.level.loop == site.nest->stage.schedule.online_loop) {
      for (const int follower : followers->functions()) {
        const auto is_earlier = [&](int function) { return function < follower; };
        functions.insert(std::find_if(functions.rbegin(), functions.rend(), is_earlier).base(), follower);
      }
    }
    for (const std::vector<StageId> &group : group_stages(program_, graph_, functions)) {
      if (const auto [function, stage] = group[0]; program_.functions[function].leader >= 0) {
        steps.push_back(stage == 0 ? build_all(followers->step_of(function), followers->step() + 1, site) : Stmt());
        continue;
      }
      const Window &window = windows.at(group[0].function);
      if (group.size() > 1) {
        steps.push_back(build_group(group, {}, windows, site));
      } else if (joins_midway(program_, group[0])) {
        const Function &function = program_.functions[group[0].function];
        const Stage &stage =
            joining_stages_.emplace_back(with_guarded_tails(function, function.stages[group[0].stage], window));
        site.joining.push_back(&joining_nests_.emplace_back(make_sharing_nest(group[0], stage, window, site)));
        steps.push_back(site.joining.back()->loops.check_extents(false));
      } else if (!window.progress) {
        steps.push_back(build_whole_stage(group[0], window, site));
      } else if (group[0].stage + 1 == std::ssize(window.boxes)) {
        steps.push_back(build_scan_steps(group[0].function, window, site));
      }
      for (const auto &[function, stage] : group) {
        if (stage + 1 == std::ssize(program_.functions[function].stages)) {
          const Expr is_computed = needs_[function] && windows.at(function).runs;
          steps.push_back(guarded(is_computed, remembered[function]));
          steps.push_back(guarded(is_computed, write_debug_file(program_, function, storage_[function], site)));
        }
      }
    }
  }

  /// The loops of each Nest from `position` in.
  Stmt build_all(const std::vector<Nest *> &nests, size_t position, const Site &outer) {
    std::vector<Stmt> stages;
    for (Nest *nest : nests) {
      place_guards(*nest);
      stages.push_back(produce(*nest, build_loop(*nest, position, outer)));
    }
    return block(std::move(stages));
  }

  Stmt build_scan_steps(int function, const Window &window, const Site &site) {
    auto build_piece = [&](int stage, const Interval &coordinates, const Interval &steps) {
      Window piece = window;
      piece.boxes[stage][window.progress->scan.dimension] = coordinates;
      piece.steps = steps;
      return build_whole_stage({function, stage}, piece, site);
    };
    return build_scan(program_.functions[function], *window.progress, program_.symbols, analyzer_, build_piece);
  }

  /// A kernel, a ring or a task runs a stage as one piece, with all of its specializations.
  Stmt build_whole_stage(StageId id, const Window &window, const Site &site) {
    const Function &function = program_.functions[id.function];
    const FunctionSchedule &schedule = function.schedule;
    Stmt body = build_stage(id, with_guarded_tails(function, function.stages[id.stage], window), window, site);
    bool on_host = site.kernel_entry == nullptr, has_ring = schedule.ring_slots > 1;
    if (on_host ? !has_ring && !schedule.async : body.kind() == StmtKind::Produce) {
      return body;
    }
    return Produce{.name = stage_name(function, id.stage),
                   .arrays = storage_[id.function].arrays,
                   .body = body,
                   .is_update = id.stage > 0,
                   .is_task = on_host && schedule.async,
                   .leads_loop = on_host && (has_ring || window.may_lead) ? site.variable : Expr()};
  }

  Stmt build_stage(StageId id, const Stage &stage, const Window &window, const Site &site, size_t first_special = 0) {
    if (first_special == stage.specializations.size()) {
      Nest nest = make_nest(id, stage, window, site);
      if (program_.functions[id.function].is_extern) {
        check_extern_level(program_, id.function, site);
        if (count_loops_around_extern(stage) <= 1) {
          return produce(nest, call_extern_stage(program_, graph_, id.function, window.boxes[0], storage_));
        }
      }
      std::optional<Followers> followers;
      nest.followers = Followers::are_led_by(program_, id) ? &followers.emplace(program_, nest) : nullptr;
      return produce(nest, block({nest.loops.check_extents(site.depth == 0), build_loop(nest, 0, site)}));
    }
    const Specialization &special = stage.specializations[first_special];
    return choose(
        special, [&] { return build_stage(id, special.stage, window, site); },
        [&] { return build_stage(id, stage, window, site, first_special + 1); });
  }

  Stmt choose(const Specialization &special, Callback<Stmt()> build_special, Callback<Stmt()> build_others) {
    // A branch that cannot run is not built, so its schedule need not be valid here.
    if (analyzer_.can_prove(!special.condition)) {
      return build_others();
    }
    const bool is_certain = analyzer_.can_prove(special.condition);
    auto build_if = [&](const Expr &condition, Callback<Stmt()> build) {
      Analyzer::Scope holds = analyzer_.assume(condition);
      choice_depth_++;
      Stmt result = build();
      choice_depth_--;
      return result;
    };
    const Stmt taken =
        special.failure
            ? Assert{boolean(false), sylvite_error_code_specialize_fail, {string_constant(*special.failure)}}
            : build_if(special.condition, build_special);
    return is_certain ? taken : If{special.condition, taken, build_if(!special.condition, build_others)};
  }

  /// Each combination of the group's specializations has loops of its own. `stages` are the versions chosen so far.
  Stmt build_group(const std::vector<StageId> &group, std::vector<Stage> stages, const std::map<int, Window> &windows,
                   const Site &site) {
    if (!stages.empty() && !stages.back().specializations.empty()) {
      std::vector<Specialization> &rest = stages.back().specializations;
      const Specialization special = rest[0];
      rest.erase(rest.begin());
      std::vector<Stage> with_special = stages;
      with_special.back() = special.stage;
      return choose(
          special, [&] { return build_group(group, with_special, windows, site); },
          [&] { return build_group(group, stages, windows, site); });
    }
    if (stages.size() < group.size()) {
      const auto [function, stage] = group[stages.size()];
      const Function &next = program_.functions[function];
      stages.push_back(with_guarded_tails(next, next.stages[stage], windows.at(function)));
      return build_group(group, std::move(stages), windows, site);
    }
    std::deque<Nest> nests;
    std::vector<Nest *> members;
    std::vector<Stmt> steps;
    for (size_t i = 0; i < group.size(); i++) {
      const Window &window = windows.at(group[i].function);
      members.push_back(&nests.emplace_back(make_sharing_nest(group[i], stages[i], window, site)));
      steps.push_back(members.back()->loops.check_extents(site.depth == 0));
    }
    auto build_alone = [&](Nest &nest, size_t position, const Site &outer) {
      if (position < nest.loops.loops().size()) {
        return produce(nest, build_loop(nest, position, outer));
      }
      Site point{&outer, {Level::Kind::Loop, nest.function, nest.stage_index, ""}, LoopKind::Serial, outer.depth + 1};
      point.runs = nest.runs;
      point.kernel_entry = outer.kernel_entry;
      auto store = [&] { return build_loop(nest, position, point); };
      return produce(nest,
                     build_site(point, ask_within({&nest}, position, outer.kernel_entry != nullptr), &nest, store));
    };
    auto build_body = [&](const std::vector<Nest *> &sharing, size_t position, Site &at, Callback<Stmt()> inner) {
      Stmt body = build_site(at, ask_within(sharing, position + 1, at.kernel_entry != nullptr), nullptr, inner);
      for (const Nest *nest : sharing) {
        body = with_prefetches(program_, graph_, *nest, position, body, storage_, analyzer_);
      }
      return body;
    };
    auto start_kernel = [&](const std::vector<Nest *> &sharing, size_t position, Site &entry, Callback<Stmt()> kernel) {
      return build_site(entry, ask_within(sharing, position, false), nullptr, kernel);
    };
    steps.push_back(
        build_shared_loops(program_, storage_, members, site, analyzer_, {build_alone, build_body, start_kernel}));
    return block(std::move(steps));
  }

  Nest make_sharing_nest(StageId id, const Stage &stage, const Window &window, const Site &site) {
    if (Followers::are_led_by(program_, id)) {
      user_error(stage_name(program_.functions[id.function], id.stage),
                 " has reductions that follow it online, so it cannot share its loops. Remove the compute_with.");
    }
    return make_nest(id, stage, window, site);
  }

  Nest make_nest(StageId id, const Stage &stage, const Window &window, const Site &site) {
    const Function &function = program_.functions[id.function];
    std::string name = stage_name(function, id.stage);
    count_nest(name, stage);
    Placement placement = placement_of(module_.target, name, stage, site);
    check_host_directives(function, name, stage, placement);
    Nest nest{id.function,
              id.stage,
              stage,
              placement,
              {function, id.stage, stage, window.boxes[id.stage], window.steps, placement, program_.symbols, analyzer_},
              first_requested_loop(used_loops_, id.function, name, stage.schedule),
              window.runs};
    nest.runs = nest.runs && nest.loops.has_points();
    nest.limits = find_loop_limits(function, stage, analyzer_);
    nest.live = window.live;
    place_guards(nest);
    return nest;
  }

  /// A Func is built anew in each stage and specialization of the consumer that it is computed at, which compounds.
  void count_nest(const std::string &name, const Stage &stage) {
    constexpr const char *advice = "A Func is compiled anew for each stage and specialization that it is computed in. "
                                   "Give it, or some of the Funcs that read it, compute_root().";
    if (++nest_count_ > limits::loop_nests) {
      user_error("Computing ", name, " takes the pipeline past the limit of ", limits::loop_nests, " loop nests. ",
                 advice);
    }
    if (!std::ranges::all_of(stage.values, [&](const Expr &e) { return budget_.spend(count_operations(e)); })) {
      SizeBudget::refuse("Computing " + name, advice);
    }
  }

  Stmt produce(const Nest &nest, const Stmt &body) const {
    // What a kernel's threads read, they must have written, even if they throw it away.
    Expr is_needed = nest.placement == Placement::InKernel ? boolean(true) : needs_[nest.function];
    Produce result{stage_name(program_.functions[nest.function], nest.stage_index), storage_[nest.function].arrays,
                   guarded(is_needed, guarded(nest.runs, body))};
    result.blocks_per_sm = nest.stage.schedule.blocks_per_sm;
    result.max_registers = nest.stage.schedule.max_registers;
    result.is_persistent = nest.stage.schedule.is_persistent;
    result.is_update = nest.stage_index > 0;
    return result;
  }

  bool has_funcs_at(const Nest &nest, size_t loop) const {
    const std::string &name = nest.loops.loops()[loop].loop.name;
    // What is computed in a leader's inner loops serves its update alone, and not its repair.
    const bool is_repair = nest.stage.schedule.loops.empty();
    if ((used_loops_.contains({nest.function, name}) && !is_repair) || name == nest.stage.schedule.online_loop) {
      return true;
    }
    auto for_each_point = [&](const CallGraph::Read &read) { return is_computed_for_each_point(read.function, &nest); };
    return loop + 1 == nest.loops.loops().size() &&
           std::ranges::any_of(graph_.reads(nest.function, nest.stage_index), for_each_point);
  }

  /// A guard goes as far out as its variables allow. In a kernel it encloses the store alone, and so never a barrier.
  void place_guards(Nest &nest) const {
    const auto &loops = nest.loops.loops();
    nest.guards.resize(loops.size() + 2);
    for (const Expr &guard : nest.loops.guards()) {
      size_t outside = loops.size();
      while (outside > 0 && !uses_variable(guard, loops[outside - 1].variable)) {
        outside--;
      }
      nest.guards[nest.placement == Placement::Host ? outside : loops.size() + 1].push_back(guard);
    }
  }

  /// Builds the loops from `position` inwards.
  Stmt build_loop(Nest &nest, size_t position, const Site &outer) {
    const auto &loops = nest.loops.loops();
    if (const Function &function = program_.functions[nest.function];
        function.is_extern && position == count_loops_around_extern(nest.stage)) {
      const ExprMap<Interval> ranges = nest.loops.ranges(position, false);
      Box tile;
      std::ranges::transform(function.variables, std::back_inserter(tile), [&](const Expr &v) { return ranges.at(v); });
      return call_extern_stage(program_, graph_, nest.function, tile, storage_);
    }
    Stmt body = position == loops.size() ? build_point(nest, outer) : build_loop_itself(nest, position, outer);
    const StageSchedule &schedule = nest.stage.schedule;
    if (!schedule.online_loop.empty() && position == nest.followers->outermost_rvar()) {
      const Stmt starts = build_all(nest.followers->starts(), position, outer);
      return block({starts, body, build_all(nest.followers->finishes(), position, outer)});
    }
    if (position != nest.first_requested || (!schedule.copy.requested && schedule.matmul_loops.empty())) {
      return body;
    }
    const std::string name = stage_name(program_.functions[nest.function], nest.stage_index);
    if (schedule.copy.requested) {
      return Produce{name, storage_[nest.function].arrays, body, schedule.copy};
    }
    auto variable = [&](size_t which) {
      return std::ranges::find(loops, schedule.matmul_loops[which], [](const auto &each) { return each.loop.name; })
          ->variable;
    };
    return TileMatmul{name, variable(0), variable(1), variable(2), schedule.precision, body, schedule.overlaps};
  }

  Stmt build_loop_itself(Nest &nest, size_t position, const Site &outer) {
    const auto &loops = nest.loops.loops();
    const auto &[loop, variable, extent] = loops[position];
    check_lane_loop(loops[position], nest.stage.schedule, analyzer_);
    Expr guard = boolean(true);
    // Guards are not assumed: that would drop the clamps from the regions inside, and footprints do not see guards.
    for (const Expr &condition : nest.guards[position + 1]) {
      guard = guard && likely(condition);
    }
    Site site{&outer, {Level::Kind::Loop, nest.function, nest.stage_index, loop.name}, loop.kind, outer.depth + 1};
    site.kernel_entry = outer.kernel_entry;
    site.variable = variable;
    site.extent = extent;
    site.nest = &nest;
    site.runs = nest.runs && guard;
    const std::optional<WarmUp> warm_up =
        has_funcs_at(nest, position) ? plan_warm_up(program_, graph_, needs_, storage_, nest, position, site, analyzer_)
                                     : std::nullopt;
    const Analyzer::Scope known = analyzer_.bind(variable, {0, extent - 1});
    if (warm_up) {
      return build_early_loop(nest, position, *warm_up, guard, site);
    }
    // The Site at which a kernel starts tells its stages which of their points are really needed.
    Site entry{&outer, site.level, LoopKind::Serial, outer.depth + 1};
    entry.level.loop.clear();
    auto build = [&]() -> Stmt {
      ScopeStack limits;
      LoopNarrower narrower(program_, storage_, fixed_, analyzer_, nest, position, site, limits);
      auto inner = [&] { return build_inside(nest, position, site); };
      const Nest *innermost_of = position + 1 == loops.size() ? &nest : nullptr;
      Stmt body =
          has_funcs_at(nest, position)
              ? build_site(site, ask_within({&nest}, position + 1, site.kernel_entry != nullptr), innermost_of, inner)
              : inner();
      body = with_prefetches(program_, graph_, nest, position, body, storage_, analyzer_);
      // An online step has many stages, each of which would otherwise test for the edge by itself.
      const bool is_step = loop.name == nest.stage.schedule.online_loop && !nest.stage.schedule.matmul_loops.empty();
      const Partition partition = is_step && loop.partition == Partition::Auto ? Partition::Always : loop.partition;
      return with_rings(narrower.loop({variable, extent, loop.kind, guarded(guard, narrower.body(body)), partition}),
                        site);
    };
    if (loop.kind != LoopKind::GPUBlock || site.kernel_entry != nullptr) {
      return build();
    }
    site.kernel_entry = &entry;
    return build_site(entry, ask_within({&nest}, position, false), nullptr, build);
  }

  /// The rest of the loop at `position`, after the Funcs that are computed there.
  Stmt build_inside(Nest &nest, size_t position, const Site &site) {
    Followers *followers = nest.followers;
    if (followers != nullptr && position == followers->step()) {
      const Stmt repair = build_all(followers->step_of(nest.function), position + 1, site);
      return block({repair, build_loop(nest, position + 1, site)});
    }
    Stmt body = build_loop(nest, position + 1, site);
    const auto is_here = [&](const CallGraph::Read &read) { return storage_[read.function].computed_at == &site; };
    if (followers != nullptr && nest.stage_index == 0 && std::ranges::any_of(graph_.reads(nest.function, 0), is_here)) {
      return block({body, build_all(followers->copies(position), position + 1, site)});
    }
    return body;
  }

  Stmt build_early_loop(Nest &nest, size_t position, const WarmUp &warm_up, const Expr &guard, Site &site) {
    const Expr &counter = warm_up.counter, extent = site.extent + warm_up.lead;
    const Analyzer::Scope known = analyzer_.bind(counter, {0, extent - 1});
    site.warm_up = &warm_up;
    auto consume = [&] {
      const Stmt body =
          with_prefetches(program_, graph_, nest, position, build_loop(nest, position + 1, site), storage_, analyzer_);
      return guarded(counter >= warm_up.lead, body);
    };
    const Stmt body = build_site(site, [&](RegionFinder &) { site.regions = warm_up.regions; }, nullptr, consume);
    // Bounds do not see the consumer's guard, so its variable stands still at first.
    const Stmt iteration = Let{site.variable, max(counter - warm_up.lead, 0), guarded(guard, body)};
    return guarded(analyzer_.simplify(site.extent > 0),
                   For{counter, extent, LoopKind::Serial, iteration, nest.loops.loops()[position].loop.partition});
  }

  /// The stores, with what the loops around them have fixed and narrowed.
  Stmt build_point(const Nest &nest, const Site &site) {
    Stage stage = nest.stage;
    drop_operand_masks(program_, graph_, nest, stage, analyzer_);
    add_operand_masks(program_, graph_, nest.function, *storage_[nest.function].computed_at, stage, analyzer_);
    mark_masks(nest, stage);
    use_fixed_values(site, {nest.function, nest.stage_index}, stage);
    if (choice_depth_ > 0) {
      settle_choices_in(stage, deciding_, analyzer_);
    }
    const StoreBuilder stores{program_, graph_, needs_, storage_, owners_, analyzer_};
    return stores.build({nest.function, nest.stage_index, stage, nest.placement, nest.loops, nest.first_requested,
                         nest.runs, nest.guards},
                        site);
  }

  Module &module_;
  Program &program_;
  CallGraph graph_;
  Analyzer analyzer_;
  Needs needs_;
  std::vector<Storage> storage_;
  FixedValues fixed_;
  LiveRegions live_;
  /// The variables that specializations test, and how many specializations enclose what is being built.
  ExprSet deciding_;
  int choice_depth_ = 0;
  /// What each place that computes into a storage agrees to fold it by, by the id of its first Array.
  std::unordered_map<uint64_t, std::vector<Expr>> folds_;
  /// The first Array of each storage whose store level has been reached, by id.
  std::unordered_set<uint64_t> realized_;
  /// The Function behind each Array that was made here, by id.
  std::unordered_map<uint64_t, int> owners_;
  /// The loops that some Func is computed, stored or hoisted at, by Function and name.
  LoopSet used_loops_;
  /// What the Sites' `joining` point to.
  std::deque<Stage> joining_stages_;
  std::deque<Nest> joining_nests_;
  SizeBudget budget_;
  int nest_count_ = 0;
};

} // namespace

void build_loop_nests(Module &module) {
  check_shared_loops(module.program);
  module.body = NestBuilder(module).build_root();
}

} // namespace sylvite::ir
