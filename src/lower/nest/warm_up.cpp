#include "lower/nest/warm_up.h"

#include <ranges>
#include <set>

#include "ir/traverse.h"
#include "lower/nest/slide_window.h"

namespace sylvite::ir {
namespace {

constexpr int longest_lead = 1 << 12;

/// A dimension in which a Function's region moves with the loop.
struct Motion {
  size_t dimension;
  bool is_down = false;

  /// From coordinates to positions, which rise, or back.
  Interval flipped(const Interval &in) const { return is_down ? Interval{0 - in.max, 0 - in.min} : in; }
};

class WarmUpPlanner {
public:
  WarmUpPlanner(Program &program, const CallGraph &graph, const Needs &needs, const std::vector<Storage> &storage,
                const Nest &nest, size_t position, const Site &site, Analyzer &analyzer)
      : program_(program), graph_(graph), needs_(needs), storage_(storage), nest_(nest), position_(position),
        site_(site), analyzer_(analyzer), iteration_(site.variable) {}

  std::optional<WarmUp> plan() {
    if (!has_chain()) {
      return std::nullopt;
    }
    find_regions([](int, std::vector<ExprMap<Interval>> &) {}, whole_);
    if (!find_motions() || !is_worthwhile()) {
      return std::nullopt;
    }
    find_regions([&](int function, std::vector<ExprMap<Interval>> &ranges) { narrow_to_step(function, ranges); },
                 steady_);
    return is_possible_ ? finish() : std::nullopt;
  }

private:
  bool is_here(int function) const { return site_.is_at(program_.functions[function].schedule.compute); }
  bool is_stored_outside(int function) const {
    return storage_[function].stored_at != nullptr && storage_[function].computed_at == nullptr;
  }

  /// Finds the Functions that the sliding ones depend on.
  bool has_chain() {
    bool has_producer_here = false;
    for (int index = nest_.function - 1; index >= 0; index--) {
      const bool feeds = feeders_.contains(index) && storage_[index].computed_at == nullptr;
      has_producer_here = has_producer_here || (feeds && is_here(index));
      for (int stage = 0; stage < std::ssize(program_.functions[index].stages) &&
                          (feeds || (is_here(index) && is_stored_outside(index)));
           stage++) {
        for (const CallGraph::Read &read : graph_.reads(index, stage)) {
          if (read.function != index) {
            feeders_.insert(read.function);
          }
        }
      }
    }
    return has_producer_here;
  }

  void find_regions(Callback<void(int, std::vector<ExprMap<Interval>> &)> narrow, Regions &regions) {
    auto is_available = [&](int function) {
      return storage_[function].computed_at != nullptr &&
             program_.functions[function].schedule.compute.kind != Level::Kind::Inlined;
    };
    auto is_computed_here = [&](int function) { return is_here(function); };
    auto outer_region = [&](int function) { return site_.outer_region(function); };
    auto as_it_is = [](StageId, const Expr &index, const ExprMap<Interval> &) { return index; };
    ScopeStack names;
    RegionFinder finder(program_, graph_, needs_, analyzer_,
                        {is_available, is_computed_here, outer_region, as_it_is, narrow, false, nullptr, false},
                        regions);
    finder.require_reads(nest_.function, nest_.stage_index, nest_.loops.ranges(position_ + 1, false));
    finder.finish(names.scopes);
  }

  Expr at(const Expr &e, const Expr &iteration) const { return substitute(e, {{iteration_, iteration}}); }
  Interval at(const Interval &in, const Expr &iteration) const {
    return {at(in.min, iteration), at(in.max, iteration)};
  }
  bool never_falls(const Expr &e) { return analyzer_.can_prove(at(e, iteration_ - 1) <= e); }

  /// False if anything here needs more care than a step can give it.
  bool find_motions() {
    // The iterations that run must have no gaps.
    const Expr runs = without_likely(site_.runs);
    if (uses_variable(runs, iteration_) && !analyzer_.can_prove(!runs || at(runs, iteration_ - 1))) {
      return false;
    }
    for (const auto &[index, boxes] : whole_.stages) {
      const Function &function = program_.functions[index];
      const FunctionSchedule &schedule = function.schedule;
      const bool is_for_each_point =
          schedule.compute.kind == Level::Kind::Inlined && position_ + 1 == nest_.loops.loops().size();
      if (function.is_extern || schedule.async || schedule.ring_slots > 1 || schedule.is_memoized ||
          is_for_each_point || (is_stored_outside(index) && !is_here(index))) {
        return false;
      }
      for (size_t d = 0;
           d < function.variables.size() && is_here(index) && (is_stored_outside(index) || feeders_.contains(index));
           d++) {
        auto moves = [&](const Box &box) { return uses_variable(box[d].min + box[d].max, iteration_); };
        if (std::ranges::none_of(boxes, moves)) {
          continue;
        }
        const Motion motion{d, !(never_falls(boxes[0][d].min) && never_falls(boxes[0][d].max))};
        const Interval positions = motion.flipped(boxes[0][d]);
        if (!is_pure_dimension(function, d) ||
            (motion.is_down && !(never_falls(positions.min) && never_falls(positions.max)))) {
          return false;
        }
        motions_[index].push_back(motion);
      }
      if (is_stored_outside(index) && motions_[index].size() > 1) {
        return false;
      }
    }
    return true;
  }

  /// Starting afresh gives up what a loop further out could reuse, so then it takes a fold that would not do otherwise.
  bool is_worthwhile() {
    bool gives_up_reuse = false, needs_smaller_windows = false;
    for (const auto &[index, boxes] : whole_.stages) {
      for (const Site *outer = site_.parent; is_stored_outside(index) && outer != storage_[index].stored_at;
           outer = outer->parent) {
        gives_up_reuse = gives_up_reuse || (outer->variable.defined() && !is_constant(outer->extent, 1));
      }
      for (size_t d = 0; d < boxes[0].size(); d++) {
        const Expr &fold = program_.functions[index].schedule.dimensions[d].fold_factor;
        needs_smaller_windows =
            needs_smaller_windows || (fold.defined() && !analyzer_.can_prove(boxes[0][d].max - boxes[0][d].min < fold));
      }
    }
    return !gives_up_reuse || needs_smaller_windows;
  }

  /// A sliding Function reads only for the positions that are new.
  void narrow_to_step(int index, std::vector<ExprMap<Interval>> &ranges) {
    if (!is_stored_outside(index) || motions_[index].empty()) {
      return;
    }
    const Motion &motion = motions_[index][0];
    const Interval now = motion.flipped(steady_.stages.at(index)[0][motion.dimension]);
    const Expr next = at(now.max, iteration_ - 1) + 1;
    if (!analyzer_.can_prove(now.min <= next)) {
      // A window that leaps has nothing to reuse.
      is_possible_ = is_possible_ && analyzer_.can_prove(next <= now.min);
      return;
    }
    sliders_.insert(index);
    const Interval step = motion.flipped({min(next, now.max), now.max});
    for (ExprMap<Interval> &of_stage : ranges) {
      of_stage[program_.functions[index].variables[motion.dimension]] = {analyzer_.simplify(step.min),
                                                                         analyzer_.simplify(step.max)};
    }
  }

  /// The first position that any real iteration needs.
  Expr start_of(int index, const Motion &motion) const {
    return at(motion.flipped(whole_.stages.at(index)[0][motion.dimension]).min, 0);
  }

  /// How many iterations early the region reaches that. More than `longest_lead` if it cannot be proved.
  int lead_of(int index, const Motion &motion) {
    const Expr front = motion.flipped(steady_.stages.at(index)[0][motion.dimension]).max;
    is_possible_ = is_possible_ && never_falls(front);
    const Analyzer::Scope starts = analyzer_.assume(site_.extent > 0 && at(without_likely(site_.runs), 0));
    const Expr start = start_of(index, motion);
    return *std::ranges::partition_point(std::views::iota(0, longest_lead + 2), [&](int lead) {
      return lead <= longest_lead && !analyzer_.can_prove(at(front, -lead - 1) < start);
    });
  }

  WarmUp::Step step_of(int index, int own_lead, const Expr &iteration) {
    // Bounds do not see that it is skipped before its time, so it then stands still.
    const Expr own = max(iteration, -own_lead);
    WarmUp::Step step{steady_.stages.at(index), iteration >= -own_lead};
    for (Box &box : step.boxes) {
      std::ranges::for_each(box, [&](Interval &interval) { interval = at(interval, own); });
    }
    for (const Motion &motion : motions_[index]) {
      const size_t d = motion.dimension;
      const Interval steady = motion.flipped(steady_.stages.at(index)[0][d]);
      const Expr first = sliders_.contains(index) ? at(steady.max, own - 1) + 1 : at(steady.min, own);
      const Interval positions{analyzer_.simplify(max(first, start_of(index, motion))), at(steady.max, own)};
      step.runs = step.runs && positions.min <= positions.max;
      std::ranges::for_each(step.boxes, [&](Box &box) { box[d] = motion.flipped(positions); });
      step.cut_dimensions.push_back(d);
      step.sliding_dimension = is_stored_outside(index) ? std::optional(d) : std::nullopt;
    }
    if (is_stored_outside(index) && motions_[index].empty()) {
      step.runs = equal(iteration, -own_lead);
    }
    step.runs = analyzer_.simplify(step.runs);
    for (Box &box : step.boxes) {
      std::ranges::for_each(box, [&](Interval &in) { in = {analyzer_.simplify(in.min), analyzer_.simplify(in.max)}; });
    }
    return step;
  }

  std::optional<WarmUp> finish() {
    WarmUp result{program_.symbols.variable(iteration_->entity->name + ".early"), 0, {}, {}};
    std::map<int, int> leads;
    for (const auto &[index, motions] : motions_) {
      for (const Motion &motion : motions) {
        int &lead = leads.try_emplace(index, longest_lead + 1).first->second;
        lead = std::min(lead, lead_of(index, motion));
        result.lead = sliders_.contains(index) ? std::max(result.lead, lead) : result.lead;
      }
    }
    if (!is_possible_ || result.lead > longest_lead) {
      return std::nullopt;
    }

    const Expr iteration = result.counter - result.lead;
    const Analyzer::Scope known = analyzer_.bind(result.counter, {0, site_.extent + result.lead - 1});
    for (const auto &[index, boxes] : steady_.stages) {
      if (is_here(index)) {
        const int lead = leads.contains(index)      ? std::min(leads.at(index), result.lead)
                         : feeders_.contains(index) ? result.lead
                                                    : 0;
        result.steps.emplace(index, step_of(index, lead, iteration));
      }
    }
    result.regions = std::move(steady_);
    for (auto &[index, boxes] : result.regions.stages) {
      for (Box &box : boxes) {
        std::ranges::for_each(box, [&](Interval &interval) { interval = at(interval, iteration); });
      }
    }
    // Only kernels and skipped Funcs look at these, and neither does at such a loop.
    result.regions.ranges.clear();
    for (Stmt &check : result.regions.checks) {
      check = substitute(check, {{iteration_, iteration}});
    }
    return result;
  }

  Program &program_;
  const CallGraph &graph_;
  const Needs &needs_;
  const std::vector<Storage> &storage_;
  const Nest &nest_;
  size_t position_;
  const Site &site_;
  Analyzer &analyzer_;
  /// The loop's own variable, which here may be negative.
  Expr iteration_;

  /// What one iteration would need from scratch, and what it needs once the windows slide.
  Regions whole_, steady_;
  std::set<int> feeders_, sliders_;
  std::map<int, std::vector<Motion>> motions_;
  bool is_possible_ = true;
};

} // namespace

std::optional<WarmUp> plan_warm_up(Program &program, const CallGraph &graph, const Needs &needs,
                                   const std::vector<Storage> &storage, const Nest &nest, size_t position,
                                   const Site &site, Analyzer &analyzer) {
  if (site.kind != LoopKind::Serial || site.kernel_entry != nullptr || !nest.limits.empty()) {
    return std::nullopt;
  }
  return WarmUpPlanner(program, graph, needs, storage, nest, position, site, analyzer).plan();
}

} // namespace sylvite::ir
