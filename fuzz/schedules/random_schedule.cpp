// Chooses where each Func is computed and stored, from the outputs back.
#include <algorithm>
#include <map>
#include <optional>
#include <regex>

#include "schedules/random_loops.h"

namespace sylvite::fuzz {

namespace {

using LoopKind = DraftLoop::Kind;
/// Loops, the outermost first.
using Nest = std::vector<DraftLoop>;

bool has_kind(const Nest &nest, LoopKind kind) {
  return std::ranges::count(nest, kind, &DraftLoop::kind) > 0;
}

int copies_made_by(const Nest &nest) {
  int copies = 1;
  for (const DraftLoop &loop : nest) {
    copies *= loop.kind != LoopKind::Unrolled && loop.kind != LoopKind::Vectorized ? 1
              : loop.extent > 0                                                    ? loop.extent
                                                                                   : 4;
  }
  return copies;
}

/// What the scheduled consumers of a Func need of it.
struct Demand {
  /// The loops around all of them.
  Nest around;
  /// How often each point would be computed, if it were inlined.
  int64_t repeats = 0;
  bool is_pointwise = true, is_local = true, is_warped = false;
  /// By an extern stage, which needs it in a buffer on the host.
  bool is_passed = false;
};

struct PureStage {
  /// The loops around it, and its own.
  Nest outside, own;
  std::string directives;
};

class ScheduleDrawer {
public:
  explicit ScheduleDrawer(Draft &draft) : draft_(draft) {}

  void draw() {
    for (size_t i = draft_.funcs.size(); i-- > 0;) {
      maybe_wrap_a_source(i);
    }
    for (size_t i = draft_.funcs.size(); i-- > 0;) {
      maybe_factor(i);
    }
    for (size_t i = draft_.funcs.size(); i-- > 0;) {
      const DraftFunc &func = draft_.funcs[i];
      if (func.is_output) {
        arrange(func, {}, {}, 1, false);
      } else if (demands_.contains(func.name)) {
        const Demand &demand = demands_[func.name];
        func.is_input()                      ? place_input(func)
        : func.is_extern || demand.is_passed ? place_on_host(func, demand)
                                             : place(func, demand);
      }
    }
  }

private:
  /// Without its stage, a level stands for that loop in every stage.
  std::string level_text(const DraftLoop &loop) {
    return concat("(", draft_.chance(15) ? loop.owner.substr(0, loop.owner.find('.')) : loop.owner, ", ", loop.name,
                  ")");
  }

  /// Puts `in()` or `clone_in()` between a Func and one that it reads.
  void maybe_wrap_a_source(size_t index) {
    const DraftFunc &consumer = draft_.funcs[index];
    if (consumer.name[0] != 'f' || consumer.stages.back().reads.empty() || !draft_.chance(draft_.uses_gpu ? 25 : 12)) {
      return;
    }
    const DraftFunc source = draft_.func(draft_.pick(consumer.stages.back().reads).source);
    // A tail would read past a table, which is only as large as the algorithm needs.
    if (!source.bounds.empty()) {
      return;
    }
    const bool clones = source.name[0] == 'f' && draft_.chance(25);
    DraftFunc wrapper = source;
    wrapper.name = draft_.fresh("w");
    wrapper.is_output = false;
    if (!clones) {
      wrapper.stages = {{var_loops(source.dimensions), {{source.name, 1, true}}}};
      wrapper.is_copy = source.is_input();
    }
    draft_.say(wrapper.name, " = ", source.name, clones ? ".clone_in(" : ".in(", consumer.name, ")");
    for (DraftStage &stage : draft_.funcs[index].stages) {
      for (Read &read : stage.reads) {
        read.source = read.source == source.name ? wrapper.name : read.source;
      }
    }
    draft_.funcs.insert(draft_.funcs.begin() + index, wrapper);
  }

  void maybe_factor(size_t index) {
    DraftFunc &func = draft_.funcs[index];
    if (func.stages.size() < 2 || func.dimensions == most_dimensions ||
        !draft_.chance(func.stages.back().may_be_empty ? 60
                       : draft_.themes.special_floats  ? 35
                                                       : 15)) {
      return;
    }
    DraftStage &update = func.stages.back();
    const bool is_associative =
        update.freedom == DraftStage::Freedom::Associative || update.freedom == DraftStage::Freedom::Commutative;
    if (!is_associative || update.loops.empty() || !update.loops[0].is_reduction) {
      return;
    }
    const std::string stage = concat(func.name, ".update(", func.stages.size() - 2, ")");
    const int factor = draft_.between(2, 4);
    DraftLoop inner{draft_.fresh("ri"), factor, true}, outer = update.loops[0];
    draft_.say(stage, ".split(", outer.name, ", ", outer.name, ", ", inner.name, ", ", factor, ")");
    outer.extent = (outer.extent + factor - 1) / factor;
    const bool keeps_inner = draft_.chance(50);
    const DraftLoop &kept = keeps_inner ? inner : outer;

    DraftFunc partial{draft_.fresh("g"), func.types, func.dimensions + 1, {{var_loops(func.dimensions + 1)}, update}};
    const std::string var = var_name(func.dimensions);
    draft_.say(partial.name, " = ", stage, ".rfactor(", kept.name, ", ", var, ")");
    std::vector<DraftLoop> &loops = partial.stages[1].loops;
    loops[0] = keeps_inner ? outer : inner;
    loops.insert(loops.begin() + keeps_inner, {var});
    if (!keeps_inner) {
      std::swap(loops[0], loops[1]);
    }
    update.loops = var_loops(func.dimensions);
    update.loops.insert(update.loops.begin(), kept);
    update.reads = {{partial.name, 1, false, kept.extent > 0}};
    update.stores_at_vars = true;
    draft_.funcs.insert(draft_.funcs.begin() + index, partial);
  }

  void place_input(const DraftFunc &input) {
    if (!draft_.uses_gpu) {
      return;
    }
    const bool is_table = input.name[0] == 't';
    if (draft_.chance(is_table ? 40 : 6)) {
      draft_.chance(80) ? draft_.say(input.name, ".store_in(Constant)")
                        : draft_.say("place(", input.name, ", Constant)");
    }
    if (is_table && !input.is_compiled_in && draft_.chance(70)) {
      draft_.say(input.name, ".set_max_size_in_bytes(", (input.bounds[0].extent + 16) * input.types[0]->bits / 8, ")");
    }
  }

  /// How often each point is computed inside this many of the loops.
  static int64_t repeats_at(const Demand &demand, size_t depth) {
    const int64_t repeats = depth * 2 <= demand.around.size() ? 1 + demand.repeats / 3 : demand.repeats;
    const bool parts_rows = demand.around[depth - 1].is_fused && depth < demand.around.size();
    return parts_rows ? repeats * 10 : repeats;
  }

  /// How many of the loops a Func may be computed inside.
  std::vector<size_t> possible_depths(const Demand &demand, int64_t cost) {
    const Nest &around = demand.around;
    std::vector<size_t> depths;
    for (size_t depth = 1; depth <= around.size(); depth++) {
      const LoopKind kind = around[depth - 1].kind;
      const bool parts_axes =
          (kind == LoopKind::Block || kind == LoopKind::Thread) && depth < around.size() && around[depth].kind == kind;
      const Nest nest(around.begin(), around.begin() + depth);
      if (kind == LoopKind::Vectorized && !draft_.chance(25)) {
        break;
      }
      if (!(parts_axes && kind == LoopKind::Block) && repeats_at(demand, depth) * cost <= 150 &&
          copies_made_by(nest) <= 4) {
        const bool is_shared = has_kind(nest, LoopKind::Block) && !has_kind(nest, LoopKind::Thread);
        depths.insert(depths.end(), parts_axes ? 1 : is_shared ? 4 : 2, depth);
      }
    }
    return depths;
  }

  /// About how many iterations computing one point takes.
  static int64_t cost_of(const DraftFunc &func) {
    int64_t cost = 0;
    for (const DraftStage &stage : func.stages) {
      int64_t iterations = 1;
      for (const DraftLoop &loop : stage.loops) {
        iterations *= !loop.is_reduction ? 1 : loop.extent > 0 ? loop.extent : 5;
      }
      cost += iterations * (stage.has_inline_reduction ? 5 : 1);
    }
    return cost;
  }

  void place(const DraftFunc &func, const Demand &demand) {
    const std::vector<size_t> depths = possible_depths(demand, cost_of(func));
    const bool is_gather = draft_.themes.gathers && func.is_copy;
    const bool can_inline = !is_gather && demand.repeats * cost_of(func) <= 24 &&
                            (func.stages.size() == 1 || !has_kind(demand.around, LoopKind::Vectorized));
    const bool seeks_twin = draft_.themes.twins && func.name[0] == 'f' && !func.is_copy;
    if (can_inline && !seeks_twin && draft_.chance(func.name[0] == 'e' ? 50 : 18)) {
      for (const DraftStage &stage : func.stages) {
        note_reads(stage, demand.around, demand, demand.repeats * cost_of(func));
      }
      return;
    }
    if (depths.empty() ||
        (seeks_twin && previous_depth_ ? *previous_depth_ == 0 : draft_.chance(seeks_twin ? 40 : 18))) {
      previous_depth_ = 0;
      draft_.say(func.name, ".compute_root()");
      if (draft_.uses_gpu && draft_.chance(15)) {
        draft_.say(func.name, ".store_in(Constant)");
      }
      shape_storage(func);
      arrange(func, {}, {}, 1, false);
      return;
    }
    const bool joins_previous = std::ranges::count(depths, previous_depth_) > 0 && (seeks_twin || draft_.chance(40));
    const size_t depth = joins_previous ? *previous_depth_ : draft_.pick(depths);
    previous_depth_ = depth;
    const Nest nest(demand.around.begin(), demand.around.begin() + depth);
    draft_.say(func.name, ".compute_at", level_text(nest.back()));
    const bool threads_follow = has_kind({demand.around.begin() + depth, demand.around.end()}, LoopKind::Thread);
    Site site{Site::Side::Host, demand.is_local && nest.back().has_constant_body,
              !has_kind(nest, LoopKind::Parallel) && !has_kind(nest, LoopKind::Vectorized) &&
                  draft_.chance(has_kind(demand.around, LoopKind::Block) ? 90 : 5)};
    site.copies = copies_made_by(nest);
    if (has_kind(nest, LoopKind::Block)) {
      site.side = has_kind(nest, LoopKind::Thread) ? Site::Side::Thread : Site::Side::Block;
    }
    site.is_small = site.is_small && std::ranges::all_of(func.stages, &DraftStage::stores_at_vars);
    if (site.side == Site::Side::Thread && threads_follow && site.is_small && func.dimensions > 0 &&
        draft_.chance(70)) {
      share_along_a_row(func, nest, demand);
      return;
    }
    const bool fits_registers =
        site.is_small && (site.side == Site::Side::Block ? demand.is_pointwise && threads_follow
                                                         : demand.repeats < 12 && depth + 1 >= demand.around.size() &&
                                                               (demand.is_pointwise || draft_.chance(20)));
    const std::string memory = choose_memory(func, site, fits_registers);
    if (memory != "Auto") {
      draft_.say(func.name, ".store_in(", memory, ")");
    }
    const bool has_own_storage = memory == "Register" || choose_storage_level(func, nest, site, memory != "Global");
    if (memory == "GPUSharedAsync" || (func.stages.size() == 1 && site.side == Site::Side::Block && site.is_small &&
                                       has_own_storage && memory != "Register" &&
                                       draft_.chance(is_gather      ? 80
                                                     : func.is_copy ? 40
                                                                    : 10))) {
      if (is_gather) {
        draft_.note("staged gather");
      }
      stage_copy(func, memory == "GPUSharedAsync");
      note_reads(func.stages[0], nest, demand, demand.repeats);
      return;
    }
    if (memory != "Register") {
      shape_storage(func);
    }
    site.is_small = site.is_small && has_own_storage;
    arrange(func, nest, site, repeats_at(demand, depth), memory == "Register");
  }

  /// For an extern stage, or a Func that is passed to one.
  void place_on_host(const DraftFunc &func, const Demand &demand) {
    Nest nest;
    std::vector<size_t> depths = draft_.uses_gpu ? std::vector<size_t>() : possible_depths(demand, cost_of(func));
    std::erase_if(depths, [&](size_t depth) {
      return has_kind({demand.around.begin(), demand.around.begin() + depth}, LoopKind::Vectorized);
    });
    if (!depths.empty() && draft_.chance(70)) {
      nest.assign(demand.around.begin(), demand.around.begin() + draft_.pick(depths));
      draft_.say(func.name, ".compute_at", level_text(nest.back()));
    } else {
      draft_.say(func.name, ".compute_root()");
    }
    shape_storage(func);
    const int64_t repeats = nest.empty() ? 1 : repeats_at(demand, nest.size());
    if (func.is_extern) {
      note_reads(func.stages[0], nest, demand, repeats);
      demands_[func.stages[0].reads[0].source].is_passed = true;
    } else {
      arrange(func, nest, {.copies = copies_made_by(nest)}, repeats, false);
    }
  }

  /// For a Func that is computed between the thread loops.
  void share_along_a_row(const DraftFunc &func, const Nest &nest, const Demand &demand) {
    const bool shuffles = draft_.chance(50);
    draft_.say(func.name, ".store_in(", shuffles ? "Register" : draft_.pick({"Auto", "GPUShared", "Global"}), ")");
    for (size_t i = 0; i < func.stages.size(); i++) {
      const std::string stage = i == 0 ? func.name : concat(func.name, ".update(", i - 1, ")");
      draft_.say(stage, shuffles ? ".gpu_lanes(x)" : ".gpu_threads(x)");
      for (int d = 1; d < func.dimensions && shuffles; d++) {
        draft_.say(stage, ".unroll(", var_name(d), ")");
      }
      note_reads(func.stages[i], nest, demand, demand.repeats);
    }
  }

  std::string choose_memory(const DraftFunc &func, const Site &site, bool fits_registers) {
    if (site.side == Site::Side::Block && func.is_copy && (site.is_small || draft_.chance(15)) &&
        (draft_.is_aligned || func.types[0]->bits >= 32) && draft_.chance(75)) {
      return "GPUSharedAsync";
    }
    if (fits_registers && draft_.chance(45)) {
      return "Register";
    }
    if (site.side == Site::Side::Block) {
      return draft_.pick({"Auto", "GPUShared", "GPUShared", "Global"});
    }
    if (site.side == Site::Side::Thread) {
      return site.is_small ? draft_.pick({"Auto", "Auto", "Stack", "Stack", "Global", "GPUShared"})
                           : draft_.pick({"Auto", "Global"});
    }
    return draft_.uses_gpu ? "Auto" : draft_.pick({"Auto", "Auto", "Stack", "Global"});
  }

  /// Rings, sliding and hoisting. Returns false if values are kept between iterations.
  bool choose_storage_level(const DraftFunc &func, const Nest &nest, const Site &site, bool may_have_ring) {
    // Storage can move out past serial loops only.
    size_t outermost = nest.size();
    while (outermost > 0 && nest[outermost - 1].kind <= LoopKind::Unrolled) {
      outermost--;
    }
    auto move_out = [&](const char *at, const char *root) {
      const size_t depth = draft_.between(static_cast<int>(outermost), static_cast<int>(nest.size()) - 1);
      draft_.say(func.name, depth == 0 ? root : at + level_text(nest[depth - 1]));
    };
    if (outermost == nest.size()) {
      return true;
    }
    if (draft_.themes.scans && !func.stages.back().stores_at_vars && draft_.chance(85)) {
      draft_.note("a scan that is stored outside its level");
      move_out(".store_at", ".store_root()");
      if (draft_.chance(25)) {
        draft_.say(func.name, ".fold_storage(", var_name(draft_.between(0, func.dimensions - 1)), ", ",
                   draft_.pick({4, 16, 27, 64}), ")");
      }
      return false;
    }
    const bool on_cpu = !draft_.uses_gpu;
    const bool has_ring = may_have_ring && nest.back().kind == LoopKind::Serial &&
                          draft_.chance(site.side == Site::Side::Block ? 55
                                        : on_cpu                       ? 10
                                                                       : 0);
    if (has_ring) {
      draft_.say(func.name, ".ring_buffer(", draft_.between(2, 4), ")");
    }
    if (on_cpu && draft_.chance(has_ring ? 70 : 6)) {
      draft_.say(func.name, ".async()");
    }
    if (draft_.chance(has_ring ? 50 : 15)) {
      move_out(".hoist_storage", ".hoist_storage_root()");
    } else if (!has_ring && draft_.chance(40)) {
      move_out(".store_at", ".store_root()");
      if (site.side != Site::Side::Block && func.dimensions > 0 && func.stages.back().stores_at_vars &&
          draft_.chance(20)) {
        draft_.say(func.name, ".fold_storage(", var_name(func.dimensions - 1), ", ", draft_.pick({4, 6, 16, 27, 64}),
                   ")");
      }
      return false;
    }
    return true;
  }

  void stage_copy(const DraftFunc &func, bool is_async) {
    if (func.dimensions == 0) {
      return;
    }
    if (is_async && draft_.is_aligned && !draft_.themes.gathers && draft_.chance(35)) {
      draft_.say(func.name, ".align_extent(x, ", 128 / func.types[0]->bits, ")");
      draft_.say(func.name, ".gpu_copy(TMA)");
      return;
    }
    if (func.dimensions > 1 && func.types[0]->bits == 32 && draft_.chance(20)) {
      draft_.say(func.name, ".reorder_storage(y, x)");
      draft_.say(func.name, ".gpu_copy()");
      return;
    }
    const int element = func.types[0]->bits / 8, bytes = draft_.is_aligned ? draft_.pick({4, 8, 16}) : element;
    if (bytes > element) {
      draft_.say(func.name, ".align_bounds(x, ", bytes / element, ", 0)");
    }
    if (bytes < element || draft_.chance(70)) {
      draft_.say(func.name, ".gpu_copy(", std::max(bytes, element), ")");
      return;
    }
    const std::string lanes = draft_.fresh("v"), threads = draft_.fresh("v");
    draft_.say(func.name, ".split(x, x, ", lanes, ", ", bytes / element, ")");
    draft_.say(func.name, ".split(x, x, ", threads, ", ", draft_.pick({2, 4, 8}), ")");
    draft_.say(func.name, ".vectorize(", lanes, ")");
    draft_.say(func.name, ".gpu_threads(", threads, ")");
  }

  void shape_storage(const DraftFunc &func) {
    // More partial sums than the RDom has would read past an input that it spans.
    if (func.dimensions == 0 || (func.name[0] == 'g' && func.stages.back().may_be_empty)) {
      return;
    }
    const std::string var = var_name(draft_.between(0, func.dimensions - 1));
    const int size = draft_.between(2, 5);
    switch (draft_.between(0, 24)) {
    case 0:
    case 1:
      return func.dimensions > 1 ? draft_.say(func.name, ".reorder_storage(y, x)") : void();
    case 2:
      return draft_.say(func.name, ".align_storage(", var, ", ", size, ")");
    case 3:
      return draft_.say(func.name, ".pad_storage(", var, ", ", size, ")");
    case 4:
      return draft_.say(func.name, ".align_bounds(", var, ", ", size, ", ", draft_.between(0, 1), ")");
    case 5:
      return draft_.say(func.name, ".align_extent(", var, ", ", size, ")");
    case 6:
      return draft_.say(func.name, draft_.pick({".bound_storage(", ".bound_extent("}), var, ", ", draft_.pick({24, 48}),
                        ")");
    case 7:
      return draft_.chance(draft_.is_large ? 0 : 50) ? draft_.say(func.name, ".bound(", var, ", -30, 80)") : void();
    default:
      return;
    }
  }

  void arrange(const DraftFunc &func, const Nest &outside, const Site &site, int64_t repeats, bool in_registers) {
    for (size_t i = 0; i < func.stages.size(); i++) {
      const size_t start = draft_.script.size();
      Nest own = i == 0 && draft_.themes.twins && func.name[0] == 'f' && !in_registers ? copy_twins_loops(func, outside)
                                                                                       : Nest();
      if (own.empty()) {
        LoopDrawer loops(draft_, func, i, site);
        in_registers ? loops.arrange_for_registers() : loops.arrange();
        own = loops.nest();
      }
      const std::string directives = draft_.script.substr(start);
      Nest nest = outside;
      nest.insert(nest.end(), own.begin(), own.end());
      note_reads(func.stages[i], nest, {}, repeats);
      if (own.empty()) {
        continue;
      }
      if (const std::vector<Read> &reads = func.stages[i].reads;
          !draft_.uses_gpu && !reads.empty() && reads[0].source[0] == 'f' && draft_.chance(3)) {
        draft_.say(own[0].owner, ".prefetch(", reads[0].source, ", ", draft_.pick(own).name, ", ", own[0].name, ", 2)");
      }
      // The Vars of a wrapper or a boundary condition have other names.
      if (i == 0 && func.name[0] == 'f') {
        maybe_share_loops(func, {outside, own, directives});
      }
    }
  }

  bool depends_on(const DraftFunc &func, const std::string &other) {
    return std::ranges::any_of(func.stages, [&](const DraftStage &stage) {
      return std::ranges::any_of(stage.reads, [&](const Read &read) {
        return read.source == other || depends_on(draft_.func(read.source), other);
      });
    });
  }

  /// Gives a pure stage the directives of an independent one at the same place, and returns its loops. Empty if none.
  Nest copy_twins_loops(const DraftFunc &func, const Nest &outside) {
    for (const auto &[name, twin] : pure_stages_) {
      if (twin.outside == outside && draft_.func(name).dimensions == func.dimensions &&
          !depends_on(draft_.func(name), func.name)) {
        draft_.script += std::regex_replace(twin.directives, std::regex("\\b" + name + "\\b"), func.name);
        Nest own = twin.own;
        std::ranges::for_each(own, [&](DraftLoop &loop) { loop.owner = func.name + ".pure()"; });
        return own;
      }
    }
    return {};
  }

  void maybe_share_loops(const DraftFunc &func, const PureStage &stage) {
    auto is_alike = [](const DraftLoop &a, const DraftLoop &b) { return a.name == b.name && a.kind == b.kind; };
    const Nest &own = stage.own;
    for (const auto &[name, other] : pure_stages_) {
      const int common = static_cast<int>(std::ranges::mismatch(own, other.own, is_alike).in1 - own.begin());
      if (other.outside == stage.outside && common > 0 && !depends_on(draft_.func(name), func.name)) {
        draft_.say(func.name, ".compute_with(", name, ", ", own[draft_.between(0, common - 1)].name, ", ",
                   draft_.pick({"AlignStart", "AlignEnd", "NoAlign"}), ")");
        if (has_kind(stage.outside, LoopKind::Block) || has_kind(own, LoopKind::Block)) {
          draft_.note("compute_with in a kernel");
        }
        return;
      }
    }
    pure_stages_[func.name] = stage;
  }

  /// `through` is the demand on the reader, if that is inlined.
  void note_reads(const DraftStage &stage, const Nest &nest, const Demand &through, int64_t repeats) {
    for (const Read &read : stage.reads) {
      Demand &demand = demands_.try_emplace(read.source, Demand{nest}).first->second;
      demand.around.erase(std::ranges::mismatch(demand.around, nest).in1, demand.around.end());
      const bool widens_box = demand.repeats > 0 && (read.is_warped || demand.is_warped);
      demand.repeats += repeats * read.points * (widens_box ? 8 : 1);
      demand.is_warped = demand.is_warped || read.is_warped;
      demand.is_local = demand.is_local && !widens_box;
      demand.is_pointwise = demand.is_pointwise && read.is_pointwise && through.is_pointwise;
      demand.is_local = demand.is_local && read.is_local && through.is_local;
    }
  }

  Draft &draft_;
  std::optional<size_t> previous_depth_;
  std::map<std::string, Demand> demands_;
  std::map<std::string, PureStage> pure_stages_;
};

} // namespace

void draw_schedule(Draft &draft) {
  ScheduleDrawer(draft).draw();
}

} // namespace sylvite::fuzz
