#include "gpu/sync/thread_privacy.h"

#include <map>

#include "arith/analyzer.h"
#include "arith/linear.h"
#include "gpu/layout/index_program.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Past this many points the answer is not worth its time.
constexpr int64_t most_points = 1 << 18;

/// The points at which an access runs: the thread ids first, then the loops of constant extent that matter.
struct Domain {
  std::vector<Expr> variables;
  std::vector<int64_t> extents;
  std::vector<IndexProgram> guards, indices;

  /// Calls `on_element` with each element and its thread, until it returns false.
  template <class OnElement>
  bool for_each_element(OnElement on_element) const {
    std::vector<int64_t> element(indices.size());
    return for_each_point(extents, [&](std::span<const int64_t> point) {
      for (const IndexProgram &guard : guards) {
        if (guard(point) == 0) {
          return true;
        }
      }
      for (size_t d = 0; d < indices.size(); d++) {
        element[d] = indices[d](point);
      }
      return on_element(element, point[0] + extents[0] * (point[1] + extents[1] * point[2]));
    });
  }
};

std::optional<Domain> domain_of(const PlacedAccess &placed, const std::array<Launch::Axis, 3> &threads) {
  Domain domain;
  int64_t points = 1;
  auto add = [&](const Launch::Axis &axis, int64_t extent) {
    domain.variables.push_back(axis.variable);
    domain.extents.push_back(extent);
    points = std::min(points * extent, most_points + 1);
  };
  for (const Launch::Axis &axis : threads) {
    add(axis, as_int(axis.extent).value_or(most_points + 1));
  }
  for (const Launch::Axis &loop : placed.loops) {
    if (as_int(loop.extent) > 0 && uses_variable(placed.access.place, loop.variable)) {
      add(loop, *as_int(loop.extent));
    }
  }
  // A guard that cannot be evaluated is taken to hold.
  for (const Expr &condition : conjuncts(placed.guard)) {
    if (std::optional<IndexProgram> guard = IndexProgram::compile(condition, domain.variables)) {
      domain.guards.push_back(std::move(*guard));
    }
  }
  return points <= most_points ? std::optional(std::move(domain)) : std::nullopt;
}

} // namespace

ThreadPrivacy::ThreadPrivacy(const Launch &launch) : threads_(launch.threads) {
  for (const Launch::Axis &axis : threads_) {
    varying_.insert(axis.variable);
  }
  visit(launch.body, [&](const Stmt &s) {
    if (s.kind() == StmtKind::For || s.kind() == StmtKind::Let) {
      varying_.insert(s.kind() == StmtKind::For ? s.as<For>()->variable : s.as<Let>()->variable);
    }
    return true;
  });
}

bool ThreadPrivacy::are_private(const PlacedAccess &a, const PlacedAccess &b) const {
  std::optional<Domain> first = domain_of(a, threads_);
  std::optional<Domain> second = domain_of(b, threads_);
  if (!first || !second || a.access.elements == 0 || b.access.elements == 0) {
    return false;
  }
  // What is fixed in the block must be the same in both. A dimension that cannot be compared is left out, which can
  // only make more elements look alike.
  Analyzer analyzer;
  auto split = [&](const Expr &index) {
    Linear varying = linear_form(analyzer.simplify(without_likely(index)));
    std::vector<Linear::Term> fixed;
    std::erase_if(varying.terms, [&](const Linear::Term &term) {
      bool is_fixed = !term.atom->reads_memory && !uses_any(term.atom, varying_);
      return is_fixed && (fixed.push_back(term), true);
    });
    return std::pair(std::move(fixed), varying.to_expr());
  };
  for (size_t d = 0; d < indices_of(a.access.place).size(); d++) {
    auto [fixed_a, varying_a] = split(a.access.place[d]);
    auto [fixed_b, varying_b] = split(b.access.place[d]);
    std::optional<IndexProgram> index_a = IndexProgram::compile(varying_a, first->variables);
    std::optional<IndexProgram> index_b = IndexProgram::compile(varying_b, second->variables);
    if (fixed_a == fixed_b && index_a && index_b) {
      first->indices.push_back(std::move(*index_a));
      second->indices.push_back(std::move(*index_b));
    }
  }
  constexpr int64_t several = -1;
  std::map<std::vector<int64_t>, int64_t> owners;
  first->for_each_element([&](const std::vector<int64_t> &element, int64_t thread) {
    auto [owner, is_new] = owners.try_emplace(element, thread);
    owner->second = owner->second == thread ? thread : several;
    return true;
  });
  return second->for_each_element([&](const std::vector<int64_t> &element, int64_t thread) {
    auto owner = owners.find(element);
    return owner == owners.end() || owner->second == thread;
  });
}

} // namespace sylvite::ir
