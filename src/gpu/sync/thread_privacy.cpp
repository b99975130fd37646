#include "gpu/sync/thread_privacy.h"

#include <algorithm>

#include "arith/linear.h"
#include "gpu/layout/distribution.h"
#include "gpu/threads/call_checks.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// An access with an Analyzer that knows what encloses it.
struct Surroundings {
  Surroundings(const PlacedAccess &placed, const std::array<Launch::Axis, 3> &axes)
      : guard(without_likely(placed.guard)) {
    for (const std::span<const Launch::Axis> loops : {std::span<const Launch::Axis>(axes), std::span(placed.loops)}) {
      for (const auto &[variable, extent] : loops) {
        known.scopes.push_back(analyzer.bind(variable, {0, as_int(extent) ? extent - 1 : Expr()}));
      }
    }
  }

  Analyzer analyzer;
  ScopeStack known;
  Expr guard;
  std::vector<Expr> indices = {};
};

/// Whether the thread that makes an access is the one that the Distribution names for its element.
bool is_by_holder(const Distribution &distribution, Surroundings &access, const ThreadSpace &threads) {
  Expr holder = 0;
  for (const auto &[digit, value] : distribution.digits_of(access.indices)) {
    holder = digit.is_register() ? holder : holder + value * digit.unit;
  }
  const ConstantRange gap = threads.range(holder - threads.number(), access.guard, access.analyzer);
  return gap.min == 0 && gap.max == 0;
}

} // namespace

ThreadPrivacy::ThreadPrivacy(const Launch &launch)
    : axes_(launch.threads), threads_(ThreadSpace::of(launch.threads)), varying_(kernel_variables(launch)) {
  for (const Launch::Axis &axis : launch.blocks) {
    varying_.erase(axis.variable);
  }
}

bool ThreadPrivacy::are_private(const PlacedAccess &a, const PlacedAccess &b) const {
  if (!threads_ || a.access.elements == 0 || b.access.elements == 0) {
    return false;
  }
  Surroundings first(a, axes_), second(b, axes_);
  auto split = [&](const Expr &index, Analyzer &analyzer) {
    Linear varying = linear_form(analyzer.simplify(without_likely(index)));
    std::vector<Linear::Term> fixed;
    std::erase_if(varying.terms, [&](const Linear::Term &term) {
      bool is_fixed = !term.atom->reads_memory && !uses_any(term.atom, varying_);
      return is_fixed && (fixed.push_back(term), true);
    });
    return std::pair(std::move(fixed), varying.to_expr());
  };
  // What is fixed in the block must be the same in both. A dimension that cannot be compared is left out, which can
  // only make more elements look alike.
  for (size_t d = 0; d < indices_of(a.access.place).size(); d++) {
    auto [fixed_a, varying_a] = split(a.access.place[d], first.analyzer);
    auto [fixed_b, varying_b] = split(b.access.place[d], second.analyzer);
    if (fixed_a != fixed_b || varying_a->reads_memory || varying_b->reads_memory) {
      continue;
    }
    const ConstantRange x = threads_->range(varying_a, first.guard, first.analyzer);
    const ConstantRange y = threads_->range(varying_b, second.guard, second.analyzer);
    if ((x.max && y.min && *x.max < *y.min) || (y.max && x.min && *y.max < *x.min)) {
      return true;
    }
    const Expr start = constant(Int(32), linear_form(varying_a).constant);
    first.indices.push_back(varying_a - start);
    second.indices.push_back(varying_b - start);
  }
  const Distribution distribution = infer_distribution(first.indices, nullptr, *threads_, first.analyzer);
  return is_by_holder(distribution, first, *threads_) && is_by_holder(distribution, second, *threads_);
}

} // namespace sylvite::ir
