#include "lower/nest/slide_window.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>

#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/host/extern_stages.h"
#include "lower/nest/warm_up.h"
#include "sylvite/runtime/abi.h"

namespace sylvite::ir {

namespace {

/// A larger window is folded only on request.
constexpr int64_t largest_automatic_fold = 1024;

bool has_loop(const Stage &stage, Callback<bool(const Loop &)> is_wanted) {
  return std::ranges::any_of(stage.schedule.loops, is_wanted) ||
         std::ranges::any_of(stage.specializations,
                             [&](const Specialization &special) { return has_loop(special.stage, is_wanted); });
}

/// One of the loops between the store level and the compute level.
struct Between {
  const Site *site;
  /// The dimensions in which the region depends on it.
  std::vector<size_t> moved = {};

  bool moves(size_t d) const { return std::ranges::find(moved, d) != moved.end(); }
  bool repeats() const { return site->variable.defined() && !is_constant(site->extent, 1); }
};

/// An earlier iteration, whose region differs from the current one in at most one dimension.
struct Reuse {
  /// The loop that is one step back.
  size_t loop;
  /// Whether that iteration ran, and holds right values.
  Expr is_valid;
  Box region;
  /// For each dimension, whether those values are still there if it is folded.
  std::vector<bool> survives_fold;
};

class Slider {
public:
  Slider(const Program &program, const CallGraph &graph, int index, const Site &site, const Site &stored_at,
         Analyzer &analyzer)
      : program_(program), graph_(graph), index_(index), function_(program.functions[index]), site_(site),
        stored_at_(stored_at), analyzer_(analyzer), dimensions_(function_.variables.size()),
        window_{site.regions.stages.at(index), boolean(true), std::vector<bool>(dimensions_),
                std::vector<Expr>(dimensions_)} {}

  /// Empty unless the Function is a scan that can resume from an earlier iteration.
  std::optional<Window> advance_scan() {
    auto is_folded = [](const DimensionSchedule &d) { return d.fold_factor.defined(); };
    const bool has_explicit_fold = std::ranges::any_of(function_.schedule.dimensions, is_folded);
    if (&site_ == &stored_at_ || (in_kernel() && !has_constant_indices(has_explicit_fold))) {
      return std::nullopt;
    }
    scan_ = find_scan(program_, graph_, index_, analyzer_);
    if (!scan_) {
      return std::nullopt;
    }
    const size_t d = scan_->dimension;
    std::ranges::for_each(window_.boxes, [&](Box &box) { box[d] = window_.boxes.back()[d]; });
    if (!find_loops()) {
      return std::nullopt;
    }
    std::vector<Reuse> reuses = find_reuses();
    const std::optional<ScanProgress> unfolded = progress_after(reuses);
    if (!unfolded) {
      return std::nullopt;
    }
    const Interval read = scan_->flipped(region_[d]);
    live_ = {min(read.min, unfolded->fresh.min - scan_->reach), read.max};
    auto only_advances = [&](const Reuse &reuse) {
      Analyzer::Scope holds = analyzer_.assume(reuse.is_valid);
      return analyzer_.can_prove(scan_->flipped(reuse.region[d]).max <= read.max);
    };
    if (!fold_as_asked() && std::ranges::all_of(reuses, only_advances)) {
      fold_automatically(d, reuses);
    }
    std::erase_if(reuses, [&](const Reuse &reuse) { return !survives(reuse); });
    window_.progress = progress_after(reuses);
    if (!window_.progress) {
      window_.progress = {*scan_, boolean(false), unfolded->start, unfolded->fresh};
    }
    for (const Reuse &reuse : reuses) {
      window_.runs = loops_[reuse.loop].moved.empty() ? window_.runs && !reuse.is_valid : window_.runs;
    }
    window_.runs = analyzer_.simplify(window_.runs);
    return std::move(window_);
  }

  Window run() {
    bool has_explicit_fold = fold_as_asked();
    if (&site_ == &stored_at_ || !may_slide(has_explicit_fold) || !find_loops()) {
      return std::move(window_);
    }
    std::vector<Reuse> reuses = find_reuses();
    if (is_plain()) {
      std::erase_if(reuses, [&](const Reuse &reuse) { return shares_nothing(reuse); });
    }
    if (!has_explicit_fold) {
      fold_moving_dimensions(reuses);
    }
    for (const Reuse &reuse : reuses) {
      if (survives(reuse)) {
        leave_out(reuse, &reuse == &reuses.back());
      }
    }
    window_.runs = analyzer_.simplify(window_.runs);
    return std::move(window_);
  }

  Window take_step(const WarmUp::Step &step) {
    region_ = window_.boxes[0];
    if (!fold_as_asked() && step.sliding_dimension) {
      fold_automatically(*step.sliding_dimension, {});
    }
    window_.boxes = step.boxes;
    window_.runs = step.runs;
    std::ranges::for_each(step.cut_dimensions, [&](size_t d) { window_.needs_guard[d] = true; });
    return std::move(window_);
  }

private:
  /// A kernel's indices must stay simple, and a task may be an iteration ahead in just one dimension.
  bool is_plain() const { return !in_kernel() && !function_.schedule.async; }

  /// The last iteration aside, which a tail may have shifted back.
  bool shares_nothing(const Reuse &reuse) {
    const Site &loop = *loops_[reuse.loop].site;
    const bool has_middle = !analyzer_.can_prove(loop.extent <= 2);
    Analyzer::Scope holds =
        analyzer_.assume(has_middle ? reuse.is_valid && loop.variable + 1 < expanded(loop.extent) : reuse.is_valid);
    return std::ranges::any_of(loops_[reuse.loop].moved, [&](size_t d) {
      return analyzer_.can_prove(reuse.region[d].max < region_[d].min) ||
             analyzer_.can_prove(region_[d].max < reuse.region[d].min);
    });
  }

  /// Folds what the outermost loop moves, and then what those inside it do, wherever that costs no reuse.
  void fold_moving_dimensions(const std::vector<Reuse> &reuses) {
    for (const Between &loop : std::views::reverse(loops_)) {
      if (!loop.moved.empty() && !window_.folds[loop.moved.back()].defined()) {
        fold_automatically(loop.moved.back(), reuses);
        if (!is_plain()) {
          return;
        }
      }
    }
  }

  /// Outermost first.
  std::vector<Reuse> find_reuses() {
    std::vector<Reuse> reuses;
    for (size_t loop = loops_.size(); loop-- > 0;) {
      if (loops_[loop].repeats() && loops_[loop].moved.size() <= 1) {
        reuses.push_back(previous_iteration(loop));
      }
    }
    return reuses;
  }

  bool survives(const Reuse &reuse) const {
    for (size_t d = 0; d < dimensions_; d++) {
      if (window_.folds[d].defined() && !reuse.survives_fold[d]) {
        return false;
      }
    }
    return true;
  }

  /// An iteration leaves every position from its start to the last that it reads, or as many of them as the fold holds.
  /// Empty if no loop moves along the scan alone.
  std::optional<ScanProgress> progress_after(const std::vector<Reuse> &reuses) {
    const size_t d = scan_->dimension;
    auto start_of = [&](const Interval &read) { return min(read.min, scan_->first_step - scan_->reach); };
    const Interval now = scan_->flipped(region_[d]);
    Expr resumes = boolean(false), next;
    for (const Reuse &reuse : std::views::reverse(reuses)) {
      if (!loops_[reuse.loop].moves(d)) {
        continue;
      }
      const Interval then = scan_->flipped(reuse.region[d]);
      Expr usable = reuse.is_valid;
      {
        Analyzer::Scope is_valid = analyzer_.assume(reuse.is_valid);
        auto also = [&](const Expr &e) { usable = analyzer_.can_prove(e) ? usable : usable && e; };
        also(start_of(then) <= start_of(now));
        also(window_.folds[d].defined() ? then.max <= now.max : boolean(true));
      }
      resumes = resumes || usable;
      Analyzer::Scope is_usable = analyzer_.assume(usable);
      if (!next.defined() || !analyzer_.can_prove(next <= then.max + 1)) {
        next = next.defined() ? select(usable, then.max + 1, next) : then.max + 1;
      }
    }
    if (!next.defined()) {
      return std::nullopt;
    }
    const Expr start = analyzer_.simplify(start_of(now));
    const bool is_after_start = analyzer_.can_prove(now.min <= next) || analyzer_.can_prove(start <= next);
    const Interval fresh{analyzer_.simplify(min(is_after_start ? next : max(next, start), now.max + 1)), now.max};
    return ScanProgress{*scan_, analyzer_.simplify(resumes), start, fresh};
  }

  bool is_scanned(size_t d) const { return scan_ && scan_->dimension == d; }

  /// Whether any part of the dimension can be computed by itself.
  bool is_pure(size_t d) const { return is_scanned(d) || is_pure_dimension(function_, d); }

  bool in_kernel() const { return site_.kernel_entry != nullptr; }

  /// Whether one GPU thread computes and reads all of the storage.
  bool is_thread_private() const {
    bool in_thread = false;
    for (const Site *outer = &stored_at_; outer != nullptr; outer = outer->parent) {
      in_thread = in_thread || outer->kind == LoopKind::GPUThread || outer->kind == LoopKind::GPULane;
    }
    auto is_shared_out = [](const Stage &stage) {
      return stage.schedule.copy.requested || !stage.schedule.matmul_loops.empty() ||
             has_loop(stage, [](const Loop &loop) { return is_gpu_loop(loop.kind); });
    };
    return in_thread && !is_shared(function_.schedule.memory) && std::ranges::none_of(function_.stages, is_shared_out);
  }

  /// Registers need constant indices, which a user who folds them has arranged for.
  bool has_constant_indices(bool has_explicit_fold) const {
    const MemoryType memory = function_.schedule.memory;
    return (memory != MemoryType::Register && (memory != MemoryType::Stack || is_thread_private())) ||
           has_explicit_fold;
  }

  bool may_slide(bool has_explicit_fold) const {
    return !in_kernel() || (is_thread_private() && has_constant_indices(has_explicit_fold));
  }

  bool is_seen_by_extern() const { return function_.is_extern || is_passed_to_extern(program_, graph_, index_); }

  Expr extent_of(const Interval &interval) { return analyzer_.simplify(interval.max - interval.min + 1); }

  bool fold_as_asked() {
    bool found = false;
    for (size_t d = 0; d < dimensions_; d++) {
      const Expr &factor = function_.schedule.dimensions[d].fold_factor;
      if (!factor.defined()) {
        continue;
      }
      found = true;
      Expr extent = extent_of(is_scanned(d) ? live_ : window_.boxes[0][d]);
      check_fold(d, factor, extent);
      window_.folds[d] = factor;
      window_.needs_guard[d] = true;
      if (!in_kernel()) {
        std::string start = concat("The fold factor of ", function_.name, " in ", function_.variables[d], " is ");
        window_.checks.emplace_back(
            Assert{extent <= factor,
                   sylvite_error_code_fold_factor_too_small,
                   {string_constant(start), factor, string_constant(", but "), extent,
                    string_constant(" are needed at once. Raise it, or compute the Func at an inner loop.")}});
      }
    }
    return found;
  }

  void check_fold(size_t d, const Expr &factor, const Expr &extent) {
    auto refuse = [&](const auto &...why) {
      user_error(function_.name, " cannot be folded in ", function_.variables[d], ", because ", why...);
    };
    if (function_.is_output) {
      refuse("it is an output, which is stored in the caller's buffer. Make its in() the output instead.");
    }

    if (!is_pure(d)) {
      refuse("an update stores to other points along that dimension, and is not a scan that advances with a loop ",
             "between its store and compute levels. Fold a dimension in which every update is pure.");
    }
    if (in_kernel() && !is_thread_private() && !is_scanned(d)) {
      refuse("folding storage that the threads of a GPU block share is unsupported. Store it inside the thread ",
             "loops, or use ring_buffer.");
    }
    if (in_kernel() && !analyzer_.can_prove(extent <= factor)) {
      refuse("in a GPU kernel its window of ", extent, " must provably fit in ", factor, ". Raise the fold factor.");
    }
  }

  /// `e` in terms of the loops between, without the names that they bind.
  Expr expanded(Expr e) const {
    for (const Between &loop : loops_) {
      for (const auto *lets : {&loop.site->regions.lets, &loop.site->bindings}) {
        for (size_t i = lets->size(); i-- > 0;) {
          e = substitute(e, {{(*lets)[i].first, (*lets)[i].second}});
        }
      }
    }
    return without_likely(e);
  }

  Box expanded(Box box) const {
    for (Interval &interval : box) {
      interval = {expanded(interval.min), expanded(interval.max)};
    }
    return box;
  }

  /// False if the region moves in a way that leaves nothing to reuse.
  bool find_loops() {
    for (const Site *site = &site_; site != &stored_at_; site = site->parent) {
      loops_.push_back({site});
      // Outside a Func with several stages, each of them may be computing into the storage.
      const Level &level = site->level, &outer = site->parent->level;
      if ((outer.function != level.function || outer.stage != level.stage) &&
          program_.functions[level.function].stages.size() > 1) {
        break;
      }
    }
    region_ = expanded(window_.boxes[0]);
    for (size_t d = 0; d < dimensions_; d++) {
      Expr ends = region_[d].min + region_[d].max;
      for (size_t stage = 1; stage < window_.boxes.size(); stage++) {
        ends = ends + expanded(window_.boxes[stage][d].min + window_.boxes[stage][d].max);
      }
      if (contains_op(ends, Op::Call)) {
        return false;
      }
      for (Between &loop : loops_) {
        if (loop.repeats() && uses_variable(ends, loop.site->variable)) {
          loop.moved.push_back(d);
          window_.needs_guard[d] = true;
          if (!is_pure(d)) {
            return false;
          }
        }
      }
    }
    return true;
  }

  bool computes_anything(const Site &site) const {
    return std::ranges::any_of(site.regions.stages, [&](const auto &entry) {
      return site.is_at(program_.functions[entry.first].schedule.compute);
    });
  }

  /// The loops inside that move the region the same way are at their end then, and the others where they are now.
  Reuse previous_iteration(size_t stepped) {
    const Expr &variable = loops_[stepped].site->variable;
    ExprMap<Expr> then{{variable, variable - 1}};
    Reuse reuse{stepped, variable > 0, {}, std::vector<bool>(dimensions_, true)};
    // What these were then is not known now.
    ExprSet loaded;
    for (const Between &loop : std::span(loops_).first(stepped + 1)) {
      std::ranges::for_each(loop.site->limits, [&](const auto &limit) { loaded.insert(limit.first); });
      std::ranges::for_each(loop.site->decisions, [&](const auto &decision) { loaded.insert(decision.first); });
    }
    auto also = [&](const Expr &holds_now) {
      Expr now = expanded(holds_now), held = uses_any(now, loaded) ? boolean(false) : substitute(now, then);
      reuse.is_valid = held == now ? reuse.is_valid : reuse.is_valid && held;
    };
    bool is_adjacent = true;
    for (size_t i = stepped; i-- > 0;) {
      const Between &inner = loops_[i];
      if (!inner.repeats()) {
        continue;
      }
      Expr extent = substitute(expanded(inner.site->extent), then);
      if (!inner.moved.empty() && inner.moved == loops_[stepped].moved) {
        then[inner.site->variable] = extent - 1;
        reuse.is_valid = reuse.is_valid && inner.site->variable <= 0 && extent > 0;
      } else {
        also(inner.site->variable < inner.site->extent);
        is_adjacent = false;
      }
      for (size_t d : inner.moved) {
        reuse.survives_fold[d] = reuse.survives_fold[d] && is_adjacent;
      }
    }
    for (const Interval &interval : region_) {
      reuse.region.push_back({substitute(interval.min, then), substitute(interval.max, then)});
    }
    for (size_t i = 0; i <= stepped; i++) {
      const Site &site = *loops_[i].site;
      also(site.runs);
      // A tail may have gone past what the producers there were computed for, and left wrong values.
      if (i > 0 && computes_anything(site)) {
        Box covered = expanded(site.regions.stages.at(index_)[0]);
        for (size_t d = 0; d < dimensions_; d++) {
          reuse.is_valid = reuse.is_valid && substitute(covered[d].min, then) <= reuse.region[d].min &&
                           reuse.region[d].max <= substitute(covered[d].max, then);
        }
      }
    }
    return reuse;
  }

  /// Folds a dimension that the outermost loop moves, or a scan's, unless that would cost any reuse.
  void fold_automatically(size_t d, const std::vector<Reuse> &reuses) {
    std::optional<int64_t> size = analyzer_.range(extent_of(is_scanned(d) ? live_ : region_[d])).max;
    if (!size || *size < 1 || *size > largest_automatic_fold || is_seen_by_extern() ||
        function_.schedule.dimensions[d].storage_extent.defined() || would_scatter_vectors(d) ||
        !std::ranges::all_of(reuses, [&](const Reuse &reuse) { return reuse.survives_fold[d]; })) {
      return;
    }
    auto factor = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(*size * (function_.schedule.async ? 2 : 1))));
    if (!analyzer_.can_prove(extent_of(stored_at_.regions.stages.at(index_)[0][d]) <= factor)) {
      window_.folds[d] = factor;
    }
  }

  bool would_scatter_vectors(size_t d) const {
    auto has_vectors = [&](int function) {
      return std::ranges::any_of(program_.functions[function].stages, [](const Stage &stage) {
        return has_loop(stage, [](const Loop &loop) { return loop.kind == LoopKind::Vectorized; });
      });
    };
    return std::cmp_equal(d, function_.schedule.storage_order[0]) &&
           (has_vectors(index_) || has_vectors(site_.level.function));
  }

  bool moves_up(size_t d, const Interval &then, const Expr &is_valid) {
    Analyzer::Scope holds = analyzer_.assume(is_valid);
    const Interval &now = region_[d];
    if (analyzer_.can_prove(then.min <= now.min && then.max <= now.max)) {
      return true;
    }
    return !analyzer_.can_prove(then.min >= now.min && then.max >= now.max) &&
           function_.schedule.dimensions[d].folds_forward;
  }

  void leave_out(const Reuse &reuse, bool is_innermost) {
    const Between &loop = loops_[reuse.loop];
    if (loop.moved.empty()) {
      window_.runs = window_.runs && !reuse.is_valid;
      return;
    }
    size_t d = loop.moved[0];
    const Interval &now = region_[d], &then = reuse.region[d];
    bool up = moves_up(d, then, reuse.is_valid);
    Expr usable = analyzer_.simplify(reuse.is_valid && (up ? then.min <= now.min : then.max >= now.max));
    window_.runs = window_.runs && !(usable && (up ? then.max >= now.max : then.min <= now.min));
    // The end stays inside the region even when nothing is left, since bounds do not see the guard.
    Expr end = analyzer_.simplify(clamp(up ? then.max + 1 : then.min - 1, now.min, now.max));
    for (Box &box : window_.boxes) {
      Expr &edge = up ? box[d].min : box[d].max;
      edge = select(usable, reuse.loop == 0 || (is_innermost && is_plain()) ? likely(end) : end, edge);
    }
    if (reuse.loop == 0 && function_.schedule.async) {
      const Expr &fold = window_.folds[d];
      Analyzer::Scope is_later = analyzer_.assume(loop.site->variable > 0);
      window_.may_lead =
          analyzer_.can_prove(usable) &&
          (!fold.defined() || analyzer_.can_prove((up ? now.max - then.min : then.max - now.min) < fold));
    }
  }

  const Program &program_;
  const CallGraph &graph_;
  int index_;
  const Function &function_;
  const Site &site_, &stored_at_;
  Analyzer &analyzer_;
  size_t dimensions_;
  Window window_;
  /// Innermost first.
  std::vector<Between> loops_;
  /// Of the pure stage, which is the largest.
  Box region_;
  std::optional<Scan> scan_;
  /// The positions of the scan that one iteration reads or writes.
  Interval live_;
};

} // namespace

Window slide_window(const Program &program, const CallGraph &graph, int function, const Site &site,
                    const Site &stored_at, Analyzer &analyzer) {
  if (site.warm_up != nullptr) {
    return Slider(program, graph, function, site, stored_at, analyzer).take_step(site.warm_up->steps.at(function));
  }
  std::optional<Window> scan = advance_scan(program, graph, function, site, stored_at, analyzer);
  return scan ? std::move(*scan) : Slider(program, graph, function, site, stored_at, analyzer).run();
}

std::optional<Window> advance_scan(const Program &program, const CallGraph &graph, int function, const Site &site,
                                   const Site &stored_at, Analyzer &analyzer) {
  return Slider(program, graph, function, site, stored_at, analyzer).advance_scan();
}

bool is_pure_dimension(const Function &function, size_t d) {
  bool is_pure = true;
  for (const Stage &stage : function.stages) {
    for_each_version(stage, [&](const Stage &version, const Expr &) {
      is_pure = is_pure && version.args[d] == function.variables[d];
    });
  }
  return is_pure;
}

Stage with_guarded_tails(const Function &function, Stage stage, const Window &window) {
  std::set<std::string> guarded_loops;
  for (size_t d = 0; d < window.needs_guard.size(); d++) {
    if (window.needs_guard[d]) {
      guarded_loops.insert(function.variables[d]->entity->name);
    }
  }
  for (Split &split : stage.schedule.splits) {
    if (split.kind == Split::Kind::Fuse) {
      if (guarded_loops.erase(split.inner) + guarded_loops.erase(split.outer) != 0) {
        guarded_loops.insert(split.whole);
      }
    } else if (guarded_loops.erase(split.whole) != 0) {
      guarded_loops.insert({split.outer, split.inner});
      split.tail = TailStrategy::GuardWithIf;
    }
  }
  for (Specialization &special : stage.specializations) {
    special.stage = with_guarded_tails(function, std::move(special.stage), window);
  }
  return stage;
}

std::vector<Expr> common_folds(const std::vector<Expr> &a, const std::vector<Expr> &b) {
  std::vector<Expr> folds(a.size());
  for (size_t d = 0; d < a.size(); d++) {
    if (a[d].defined() && b[d].defined()) {
      folds[d] = a[d] == b[d] || as_int(a[d]) > as_int(b[d]) ? a[d] : b[d];
    }
  }
  return folds;
}

} // namespace sylvite::ir
