#include "gpu/layout/inherit_distributions.h"

#include <algorithm>
#include <set>

#include "gpu/layout/layouts.h"
#include "gpu/layout/reduce_sweep.h"
#include "gpu/layout/swizzle.h"
#include "gpu/sync/effects.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lower/storage/size_storage.h"

namespace sylvite::ir {

namespace {

/// A nest whose points are independent of each other, but for the loops that it reduces over.
struct Match {
  Sweep sweep;
  Stmt body;
  std::vector<const For *> reduced;
};

class Inheritor {
public:
  Inheritor(const Stmt &s, Distributions stated, Symbols &symbols)
      : body_(s), distributions_(std::move(stated)), symbols_(symbols) {
    visit(s, [&](const Stmt &inner) {
      if (const auto *allocate = inner.as<Allocate>()) {
        layouts_[allocate->array->id] = allocate->layout;
      }
      if (has_own_threads(inner)) {
        with_own_threads_.merge(arrays_written(inner));
      }
      return !has_own_threads(inner);
    });
  }

  /// An Array follows a neighbour that places all of its points before one that places only its rows or its columns.
  Stmt run(const Distributions &wanted) {
    auto grant_one = [&] {
      return std::ranges::any_of(
          wanted, [&](const auto &wish) { return may_adopt(wish.first) && distributions_.insert(wish).second; });
    };
    while (pass_on(true) || grant_one() || pass_on(false)) {
    }
    return with_distributions(for_each_sweep(body_, [&](const Match &match) { return emit(match); }));
  }

private:
  /// Replaces each sweep for which `on_sweep` gives a statement.
  Stmt for_each_sweep(const Stmt &s, Callback<Stmt(const Match &)> on_sweep, const For *warpgroups = nullptr) {
    if (has_own_threads(s)) {
      return s;
    }
    if (const std::optional<Match> match = s.kind() == StmtKind::For ? match_sweep(s, warpgroups) : std::nullopt) {
      const Stmt result = on_sweep(*match);
      return result.defined() ? result : s;
    }
    const auto *loop = s.as<For>();
    const auto *produce = s.as<Produce>();
    const std::string *outer = std::exchange(stage_, produce != nullptr ? &produce->name : stage_);
    Analyzer::Scope known = analyzer_.enter(s);
    warpgroups = loop != nullptr && loop->kind == LoopKind::GPUWarpgroup ? loop : warpgroups;
    Stmt result = map_children(s, [&](const Stmt &child) { return for_each_sweep(child, on_sweep, warpgroups); });
    stage_ = outer;
    return result;
  }

  std::optional<Match> match_sweep(const Stmt &s, const For *warpgroups) {
    const std::optional<PlainNest> nest = PlainNest::of(s);
    if (!nest) {
      return std::nullopt;
    }
    std::vector<MemoryAccess> accesses;
    // Among equals the target decides, since a lane may read its neighbour's element but not write it.
    for_each_access(nest->body, [&](const MemoryAccess &access) {
      accesses.insert(access.writes ? accesses.begin() : accesses.end(), access);
    });
    ScopeStack known;
    for (const For *loop : nest->loops) {
      known.scopes.push_back(analyzer_.bind(loop->variable, {0, loop->extent - 1}));
    }
    std::optional<Sweep> best;
    for (const MemoryAccess &access : accesses) {
      const auto anchor = distributions_.find(access.place->entity->id);
      if (anchor == distributions_.end() || (best && best->other_loops.empty())) {
        continue;
      }
      std::optional<Sweep> sweep = sweep_along(*nest, access.place, *anchor->second, warpgroups, symbols_, analyzer_);
      if (sweep && (!best || sweep->shared_loops.size() > best->shared_loops.size())) {
        best = std::move(sweep);
      }
    }
    return best ? check_independence({std::move(*best), nest->body, {}}, accesses) : std::nullopt;
  }

  /// Each point must have targets of its own, and read no other point's.
  std::optional<Match> check_independence(Match match, const std::vector<MemoryAccess> &accesses) {
    std::map<uint64_t, Expr> targets;
    for (const MemoryAccess &access : accesses) {
      const uint64_t id = access.place->entity->id;
      if (access.writes) {
        targets.try_emplace(id, access.place);
      }
      if (targets.contains(id) && targets.at(id) != access.place) {
        return std::nullopt;
      }
    }
    std::set<std::pair<uint64_t, size_t>> taken;
    for (const For *loop : match.sweep.shared_loops) {
      auto moves = [&](const auto &target) { return uses_variable(target.second, loop->variable); };
      auto follows = [&](const auto &target) {
        const std::optional<size_t> dimension = dimension_along(target.second, loop->variable, analyzer_);
        return dimension && taken.emplace(target.first, *dimension).second;
      };
      if (std::ranges::none_of(targets, moves)) {
        match.reduced.push_back(loop);
      } else if (!std::ranges::all_of(targets, follows)) {
        return std::nullopt;
      }
    }
    return targets.empty() ? std::nullopt : std::optional(std::move(match));
  }

  bool may_adopt(uint64_t id) const {
    return layouts_.contains(id) && !distributions_.contains(id) && !with_own_threads_.contains(id);
  }

  /// Returns whether any Array got a Distribution.
  bool pass_on(bool needs_all_loops) {
    const size_t before = distributions_.size();
    for_each_sweep(body_, [&](const Match &match) {
      for_each_access(match.body, [&](const MemoryAccess &access) {
        auto is_used = [&](const For *loop) { return uses_variable(access.place, loop->variable); };
        const uint64_t id = access.place->entity->id;
        if (access.place.array()->memory == MemoryType::Register && may_adopt(id) &&
            (!needs_all_loops || std::ranges::none_of(match.sweep.other_loops, is_used))) {
          const Distribution found = distribution_in(match.sweep, access.place);
          if (found.covers(indices_of(access.place).size()) &&
              std::ranges::any_of(found.numbers, &Distribution::Number::has_threads)) {
            distributions_[id] = std::make_shared<Distribution>(found);
          }
        }
      });
      return Stmt();
    });
    return distributions_.size() > before;
  }

  Distribution distribution_in(const Sweep &sweep, const Expr &access) {
    ScopeStack known;
    sweep.bind(analyzer_, known);
    const Expr placed = substitute(access, sweep.values);
    return infer_distribution(indices_of(placed), &layouts_.at(access->entity->id), sweep.threads.space(), analyzer_);
  }

  Stmt emit(const Match &match) {
    const Sweep &sweep = match.sweep;
    bool is_in_registers = true;
    for_each_access(match.body, [&](const MemoryAccess &access) {
      if (access.writes) {
        is_in_registers = is_in_registers && access.place.array()->memory == MemoryType::Register;
        note_target(match, access.place);
      }
    });
    if (!match.reduced.empty()) {
      return reduce_sweep(sweep, match.body, match.reduced, *stage_, symbols_);
    }
    auto all = [](const Sweep::Step &) { return true; };
    const Expr runs =
        sweep.is_inside(sweep.shared_loops) && (is_in_registers ? boolean(true) : sweep.is_first_copy(all));
    return sweep.threads.run(
        sweep.inside_other_loops(sweep.over_registers(substitute(If{runs, match.body}, sweep.values), all)));
  }

  /// A warp writes a few bytes to each of eight rows of shared memory, which would otherwise fall in the same banks.
  void note_target(const Match &match, const Expr &target) {
    if (!is_shared(target.array()->memory) || match.sweep.shared_loops.size() - match.reduced.size() < 2) {
      return;
    }
    Layout &layout = layouts_.at(target->entity->id);
    const std::optional<Plane> plane = plane_of(layout);
    auto is_along_rows = [&](const Sweep::Step &step) {
      return step.digit.unit == 1 && dimension_along(target, step.serves[0]->variable, analyzer_) == plane->dense;
    };
    if (plane && layout.swizzle_bytes == 0 && plane->height % swizzle_rows == 0 &&
        std::ranges::any_of(match.sweep.steps, is_along_rows)) {
      swizzle(layout, widest_swizzle(plane->width * target.type().bytes()));
    }
  }

  Stmt with_distributions(const Stmt &s) const {
    Stmt result = map_children(s, [&](const Stmt &child) { return with_distributions(child); });
    const auto *allocate = result.as<Allocate>();
    if (allocate == nullptr || !layouts_.contains(allocate->array->id)) {
      return result;
    }
    Allocate settled = *allocate;
    settled.layout = layouts_.at(allocate->array->id);
    if (auto found = distributions_.find(allocate->array->id); found != distributions_.end()) {
      settled.distribution = found->second;
      settled.is_shared_by_lanes = true;
    }
    return settled;
  }

  const Stmt &body_;
  Distributions distributions_;
  Symbols &symbols_;
  Analyzer analyzer_;
  /// Of the Arrays that are allocated outside the thread loops.
  std::map<uint64_t, Layout> layouts_;
  ArraySet with_own_threads_;
  const std::string *stage_ = nullptr;
};

} // namespace

Stmt inherit_distributions(const Stmt &s, Distributions stated, const Distributions &wanted, Symbols &symbols) {
  return Inheritor(s, std::move(stated), symbols).run(wanted);
}

} // namespace sylvite::ir
