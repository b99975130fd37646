#include "lower/build_loop_nests.h"

#include <algorithm>
#include <set>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/lane_loops.h"
#include "lower/level_errors.h"
#include "lower/site.h"
#include "lower/stage_body.h"
#include "lower/stage_loops.h"
#include "lower/stage_order.h"
#include "lower/whole_tiles.h"

namespace sylvite::ir {

namespace {

/// One stage's loops while they are being built.
struct Nest {
  int function, stage_index;
  const Stage &stage;
  Placement placement;
  StageLoops loops;
  /// The first of the loops that `gpu_copy` or `tile_matmul` takes over.
  size_t first_requested;
  /// Each tail guard, by the number of loops outside it.
  std::vector<std::vector<Expr>> guards = {};
};

class NestBuilder {
public:
  explicit NestBuilder(Module &module)
      : module_(module), program_(module.program), graph_(program_), storage_(program_.functions.size()) {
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
        nullptr, [] { return Stmt(); });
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
    RegionFinder finder(program_, graph_, analyzer_, {is_available, is_computed_here, site.depth == 0, in_kernel});
    ask(finder);
    ScopeStack names;
    site.regions = finder.finish(names.scopes);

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
        bool needs_lifting = schedule.ring_slots > 1 && schedule.hoist == schedule.compute;
        allocate(function, site, needs_lifting ? site.rings : allocates);
        check_ring(function, site);
      }
      if (stores) {
        check_outer_level(function, storage_[function].hoisted_at, site, &FunctionSchedule::hoist);
        storage_[function].stored_at = &site;
        if (!program_.functions[function].is_output) {
          realizes.push_back({storage_[function].arrays, function, {}});
        }
      }
    }
    std::vector<Stmt> steps = site.regions.checks;
    for (int function : order_of_computing(program_, graph_, site.regions, is_computed_here)) {
      check_outer_level(function, storage_[function].stored_at, site, &FunctionSchedule::store);
      storage_[function].computed_at = &site;
      for (int stage = 0; stage < std::ssize(program_.functions[function].stages); stage++) {
        steps.push_back(build_whole_stage(function, stage, site));
      }
    }
    steps.push_back(inner());
    for (auto &[function, storage] : outer_storage) {
      storage_[function] = std::move(storage);
    }
    return enclose(block(std::move(steps)), realizes, allocates, site.regions);
  }

  static Stmt enclose(Stmt body, std::vector<Realize> &realizes, std::vector<Allocate> &allocates,
                      const Regions &regions) {
    for (size_t i = realizes.size(); i-- > 0;) {
      realizes[i].body = body;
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
    if (function.is_output) {
      storage.arrays = function.arrays;
      return;
    }
    for (const ArrayRef &array : function.arrays) {
      storage.arrays.push_back(program_.symbols.array(array->name, array->type, array->role, array->memory));
      owners_[storage.arrays.back()->id] = index;
      allocates.push_back({.array = storage.arrays.back(), .layout = {}, .body = {}});
      allocates.back().is_async = function.schedule.async && site.kernel_entry != nullptr;
      allocates.back().is_shared_by_lanes = has_lane_loop(function);
      allocates.back().ring_slots = function.schedule.ring_slots > 1 ? function.schedule.ring_slots : 0;
    }
  }

  void check_ring(int index, const Site &site) const {
    const Function &function = program_.functions[index];
    const FunctionSchedule &schedule = function.schedule;
    if (schedule.ring_slots < 2) {
      return;
    }
    if (schedule.store != schedule.compute) {
      user_error(function.name, " has a ring_buffer, so it must be stored where it is computed. Use hoist_storage ",
                 "in place of store_at.");
    }
    bool is_serial = site.depth > 0 && (site.kind == LoopKind::Serial || site.kind == LoopKind::Unrolled);
    if (schedule.hoist == schedule.compute && !is_serial) {
      user_error(function.name, " has a ring_buffer, which moves on with each step of a serial loop, but it is ",
                 "computed at ", describe(program_, schedule.compute), ", which is not one. Compute it at a serial ",
                 "loop, such as the outer loop of a reduction.");
    }
  }

  /// The store level must enclose the compute level, and the hoist level the store level, with no threads between.
  void check_outer_level(int index, const Site *outer, const Site &site, Level FunctionSchedule::*which) const {
    const Function &function = program_.functions[index];
    bool is_store = which == &FunctionSchedule::store;
    std::string outer_words = concat(function.name, is_store ? " is stored at " : "'s storage is hoisted to ",
                                     describe(program_, function.schedule.*which));
    const char *inner_words = is_store ? "computed" : "stored";
    const char *directive = is_store ? "store_at" : "hoist_storage";
    if (outer == nullptr) {
      user_error(outer_words, ", which does not enclose ", describe(program_, site.level), ", where it is ",
                 inner_words, ". Give ", directive, " that loop or one outside it.");
    }
    for (const Site *between = &site; between != outer; between = between->parent) {
      if (between->kind != LoopKind::Serial && between->kind != LoopKind::Unrolled) {
        user_error(outer_words, ", but it is ", inner_words, " inside the ", between->kind, " loop ",
                   describe(program_, between->level), ", whose iterations would race on that storage. Try ",
                   function.name, '.', directive, '(', program_.functions[between->level.function].name, ", ",
                   between->level.loop, ").");
      }
    }
  }

  /// A ring runs a stage ahead as one piece, with all of its specializations.
  Stmt build_whole_stage(int index, int stage, const Site &site) {
    const Function &function = program_.functions[index];
    Stmt body = build_stage(index, stage, function.stages[stage], site);
    if (function.schedule.ring_slots < 2 || body.kind() == StmtKind::Produce) {
      return body;
    }
    return Produce{
        .name = stage_name(function, stage), .arrays = storage_[index].arrays, .body = body, .is_update = stage > 0};
  }

  Stmt build_stage(int function, int stage_index, const Stage &stage, const Site &site, size_t first_special = 0) {
    if (first_special == stage.specializations.size()) {
      return build_loops(function, stage_index, stage, site);
    }
    const Specialization &special = stage.specializations[first_special];
    If branch{special.condition, {}};
    if (special.failure) {
      branch.then_case =
          Assert{boolean(false), sylvite_error_code_specialize_fail, {string_constant(*special.failure)}};
    } else {
      Analyzer::Scope holds = analyzer_.assume(special.condition);
      branch.then_case = build_stage(function, stage_index, special.stage, site);
    }
    Analyzer::Scope fails = analyzer_.assume(!special.condition);
    branch.else_case = build_stage(function, stage_index, stage, site, first_special + 1);
    return branch;
  }

  Placement placement_of(const std::string &name, const Stage &stage, const Site &site) const {
    bool has_blocks = false;
    for (size_t i = stage.schedule.loops.size(); i-- > 0;) {
      const Loop &loop = stage.schedule.loops[i];
      if (is_gpu_loop(loop.kind) && !module_.target.has_feature(Target::CUDA)) {
        user_error(name, " has the ", loop.kind, " loop ", loop.name, ", but the target ", module_.target.to_string(),
                   " has no GPU. Use a target such as host-cuda.");
      }
      if (loop.kind == LoopKind::GPUBlock && site.kernel_entry != nullptr) {
        user_error(name, " has the gpu_block loop ", loop.name, ", but it is computed inside another stage's block ",
                   "loops. Use gpu_threads for it, or compute it outside that kernel.");
      }
      has_blocks = has_blocks || loop.kind == LoopKind::GPUBlock;
      if (is_thread_loop(loop.kind) && !has_blocks && site.kernel_entry == nullptr) {
        user_error(name, " has the ", loop.kind, " loop ", loop.name, " outside any gpu_block loop. Add gpu_blocks, ",
                   "use gpu_tile, or compute it at a block loop of its consumer.");
      }
    }
    if (stage.schedule.copy.requested && !has_blocks && site.kernel_entry == nullptr) {
      user_error(name, " has gpu_copy outside any gpu_block loop. Compute it at a block loop of its consumer.");
    }
    return site.kernel_entry != nullptr ? Placement::InKernel : has_blocks ? Placement::Kernel : Placement::Host;
  }

  /// The loops that `gpu_copy` or `tile_matmul` takes over must be the innermost, and plain.
  size_t first_requested_loop(int function, const std::string &name, const StageSchedule &schedule) const {
    bool is_matmul = !schedule.matmul_loops.empty();
    const char *directive = is_matmul ? "tile_matmul" : "gpu_copy";
    const std::vector<std::string> &named = is_matmul ? schedule.matmul_loops : schedule.copy_loops;
    if (is_matmul && schedule.copy.requested) {
      user_error(name, " has both tile_matmul and gpu_copy. Remove one of the two.");
    }
    size_t count = named.size();
    if (schedule.copy.requested && named.empty()) {
      while (count + 1 < schedule.loops.size() && !is_gpu_loop(schedule.loops[count].kind)) {
        count++;
      }
    }
    for (size_t i = 0; i < count; i++) {
      const Loop &loop = schedule.loops[i];
      if (!named.empty() && std::ranges::find(named, loop.name) == named.end()) {
        user_error("The loops that ", name, " gives to ", directive, " must be its innermost, but ", loop.name,
                   " is inside them. Reorder it outwards.");
      }
      if (loop.kind != LoopKind::Serial || (loop.is_reduction && !is_matmul) ||
          used_loops_.contains({function, loop.name})) {
        user_error(directive, " shares out the loop ", loop.name, " of ", name, ", so that must be a plain loop",
                   is_matmul ? "" : " over a pure Var",
                   ", with nothing computed or stored at it. Remove one of the two directives.");
      }
    }
    return schedule.loops.size() - count;
  }

  Stmt build_loops(int index, int stage_index, const Stage &stage, const Site &site) {
    const Function &function = program_.functions[index];
    std::string name = stage_name(function, stage_index);
    Placement placement = placement_of(name, stage, site);
    const Box &region = site.regions.stages.at(index)[stage_index];
    Nest nest{index,
              stage_index,
              stage,
              placement,
              {function, stage_index, stage, region, placement, program_.symbols, analyzer_},
              first_requested_loop(index, name, stage.schedule)};
    place_guards(nest);
    Produce produce{name, storage_[index].arrays, guarded(nest.loops.has_points(), build_loop(nest, 0, site))};
    produce.blocks_per_sm = stage.schedule.blocks_per_sm;
    produce.max_registers = stage.schedule.max_registers;
    produce.is_update = stage_index > 0;
    return produce;
  }

  bool has_funcs_at(const Nest &nest, size_t loop) const {
    if (used_loops_.contains({nest.function, nest.loops.loops()[loop].loop.name})) {
      return true;
    }
    auto for_each_point = [&](const CallGraph::Read &read) { return is_computed_for_each_point(read.function, &nest); };
    return loop + 1 == nest.loops.loops().size() && std::ranges::any_of(graph_.reads(nest.function, nest.stage_index), for_each_point);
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
    Stmt body = position == loops.size() ? build_stores(nest, outer) : build_loop_itself(nest, position, outer);
    const StageSchedule &schedule = nest.stage.schedule;
    if (position != nest.first_requested || (!schedule.copy.requested && schedule.matmul_loops.empty())) {
      return body;
    }
    Produce request{stage_name(program_.functions[nest.function], nest.stage_index), storage_[nest.function].arrays,
                    body, schedule.copy};
    request.matmul.allows_tf32 = schedule.allow_tf32;
    for (const std::string &name : schedule.matmul_loops) {
      request.matmul.loops.push_back(
          std::ranges::find(loops, name, [](const auto &each) { return each.loop.name; })->variable);
    }
    return request;
  }

  Stmt build_loop_itself(Nest &nest, size_t position, const Site &outer) {
    const auto &loops = nest.loops.loops();
    const auto &[loop, variable, extent] = loops[position];
    check_lane_loop(loops[position], nest.stage.schedule, analyzer_);
    ScopeStack known;
    known.scopes.push_back(analyzer_.bind(variable, {0, extent - 1}));
    Expr guard = boolean(true);
    // Guards are not assumed: that would drop the clamps from the regions inside, and footprints do not see guards.
    for (const Expr &condition : nest.guards[position + 1]) {
      guard = guard && likely(condition);
    }
    Site site{&outer, {Level::Kind::Loop, nest.function, nest.stage_index, loop.name}, loop.kind, outer.depth + 1};
    site.kernel_entry = outer.kernel_entry;
    // The Site at which a kernel starts tells its stages which of their points are really needed.
    Site entry{&outer, site.level, LoopKind::Serial, outer.depth + 1};
    entry.level.loop.clear();
    auto ask_within = [&](size_t fixed, bool whole_tiles) {
      return [&nest, fixed, whole_tiles](RegionFinder &finder) {
        finder.require_reads(nest.function, nest.stage_index, nest.loops.ranges(fixed, whole_tiles));
      };
    };
    auto build = [&]() -> Stmt {
      auto inner = [&] { return build_loop(nest, position + 1, site); };
      const Nest *innermost_of = position + 1 == loops.size() ? &nest : nullptr;
      Stmt body = has_funcs_at(nest, position)
                      ? build_site(site, ask_within(position + 1, site.kernel_entry != nullptr), innermost_of, inner)
                      : inner();
      Stmt result = For{variable, extent, loop.kind, guarded(guard, body), loop.partition};
      for (Allocate &ring : site.rings) {
        ring.body = result;
        result = std::move(ring);
      }
      return result;
    };
    if (loop.kind != LoopKind::GPUBlock || site.kernel_entry != nullptr) {
      return build();
    }
    site.kernel_entry = &entry;
    return build_site(entry, ask_within(position, false), nullptr, build);
  }

  Stmt build_stores(const Nest &nest, const Site &site) {
    const Function &function = program_.functions[nest.function];
    Storage &own = storage_[nest.function];
    bool reads_only_outside_kernel = true;
    ExprMap<Expr> done;
    auto place_read = [&](const Expr &read) {
      Element element = graph_.element_of(read);
      const Site *source = element.function < 0 ? nullptr : storage_[element.function].computed_at;
      if (element.function >= 0 && source == nullptr) {
        refuse_compute_level(program_, graph_, element.function, stage_name(function, nest.stage_index));
      }
      ArrayRef array = element.function < 0 ? read.array() : storage_[element.function].arrays[element.index];
      Expr placed = load(array, {indices_of(read).begin(), indices_of(read).end()});
      if (nest.placement != Placement::InKernel) {
        return placed;
      }
      if (source == nullptr || source->kernel_entry == nullptr) {
        source = site.kernel_entry;
      } else {
        reads_only_outside_kernel = false;
      }
      auto within = [&](const Site &outer, const Expr &access) {
        const Box &needed = outer.regions.stages.at(nest.function)[nest.stage_index];
        return read_only_within(access, function, nest.stage, needed, nest.loops.values(), analyzer_);
      };
      if (source->kernel_entry != nullptr && has_fixed_bounds(program_.functions[element.function])) {
        placed = within(*site.kernel_entry, placed);
      }
      bool covers_tile = source->kernel_entry != nullptr && source->depth >= own.computed_at->depth;
      return covers_tile ? placed : within(*source, placed);
    };
    auto place = [&](const Expr &e) {
      auto on_node = [&](const Expr &node) { return node.op() == Op::Load ? place_read(node) : node; };
      Expr placed = rewrite(e, [](const Expr &node) { return node->reads_memory; }, on_node, &done);
      return substitute(placed, nest.loops.values());
    };
    std::vector<Expr> point(nest.stage.args.size());
    std::vector<Expr> values(nest.stage.values.size());
    std::ranges::transform(nest.stage.args, point.begin(), place);
    std::ranges::transform(nest.stage.values, values.begin(), place);
    Stmt body = make_stores(own.arrays, point, values, nest.stage.schedule.atomic, program_.symbols);
    std::vector<Expr> conditions = conjuncts(place(nest.stage.predicate));
    for (size_t i = conditions.size(); i-- > 0;) {
      body = If{conditions[i], body};
    }

    bool is_single = values.size() == 1;
    if (nest.placement == Placement::InKernel && is_single && function.stages.size() == 1 &&
        reads_only_outside_kernel && is_zero_filled(values[0], analyzer_)) {
      own.zero_outside = site.kernel_entry->regions.stages.at(nest.function)[0];
    }
    Expr guard = boolean(true);
    for (const Expr &condition : nest.guards.back()) {
      bool is_harmless = is_single && conditions.empty() && only_ends_reduction(nest, condition) &&
                         adds_only_zero_past(condition, load(own.arrays[0], point), values[0]);
      guard = is_harmless ? guard : guard && likely(condition);
    }
    return guarded(guard, body);
  }

  /// Whether the guard limits only loops that do not move the point that is stored to.
  static bool only_ends_reduction(const Nest &nest, const Expr &guard) {
    for (const auto &scheduled : nest.loops.loops()) {
      auto moves = [&](const Expr &arg) {
        return uses_variable(substitute(arg, nest.loops.values()), scheduled.variable);
      };
      if (uses_variable(guard, scheduled.variable) && std::ranges::any_of(nest.stage.args, moves)) {
        return false;
      }
    }
    return true;
  }

  bool adds_only_zero_past(const Expr &guard, const Expr &target, const Expr &value) {
    auto storage_of = [&](const Expr &read) -> const Storage * {
      auto owner = owners_.find(read->entity->id);
      return owner == owners_.end() ? nullptr : &storage_[owner->second];
    };
    auto region_of = [&](const Expr &read) -> const Box & {
      return storage_of(read)->computed_at->regions.stages.at(owners_.at(read->entity->id))[0];
    };
    return adds_only_zero(target, value, guard, storage_of, region_of, analyzer_);
  }

  Module &module_;
  Program &program_;
  CallGraph graph_;
  Analyzer analyzer_;
  std::vector<Storage> storage_;
  /// The Function behind each Array that was made here, by id.
  std::unordered_map<uint64_t, int> owners_;
  /// The loops that some Func is computed, stored or hoisted at, by Function and name.
  std::set<std::pair<int, std::string>> used_loops_;
};

} // namespace

void build_loop_nests(Module &module) {
  module.body = NestBuilder(module).build_root();
}

} // namespace sylvite::ir
