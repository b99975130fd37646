#include "lang/schedule/races.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "arith/analyzer.h"
#include "arith/linear.h"
#include "ir/traverse.h"
#include "lang/algorithm/scatter.h"

namespace sylvite::ir {

namespace {

/// Small enough that sums of products of these cannot overflow.
constexpr int64_t largest_span = int64_t{1} << 40;

/// Compares the store of one iteration with an access of another. Their pure Vars are equal, or they could not meet.
class RaceFinder {
public:
  RaceFinder(const FuncContents &func, const Definition &definition) : func_(func) {
    for (const auto &[variable, min, extent] : definition.reduction) {
      rvars_.insert(variable);
      ranges_.emplace(variable, Interval{min, min + extent - 1});
      extents_.emplace(variable, as_int(extent));
    }
  }

  /// The RVars that must be equal in the two iterations if a store and an access meet.
  ExprSet equal_if_they_meet(const std::vector<Expr> &store, const std::vector<Expr> &access) {
    std::vector<Linear> equations;
    for (size_t d = 0; d < access.size(); d++) {
      const Expr &stored = store[d];
      if (!is_stable(stored) || !is_stable(access[d])) {
        continue;
      }
      Linear equation = linear_form(stored);
      Linear other = linear_form(access[d]);
      if (take_invariants(equation) == take_invariants(other)) {
        equation.constant -= other.constant;
        if (never_equal(equation, other)) {
          return rvars_;
        }
        const auto is_rvar = [&](const Linear::Term &term) { return rvars_.contains(term.atom); };
        if (equation.terms == other.terms && std::all_of(other.terms.begin(), other.terms.end(), is_rvar)) {
          equations.push_back(equation);
        }
      }
      if (stored != access[d] && are_disjoint(stored, access[d])) {
        return rvars_;
      }
    }
    ExprSet equal;
    for (const auto &[variable, extent] : extents_) {
      if (extent && *extent <= 1) {
        equal.insert(variable);
      }
    }
    for (size_t known = SIZE_MAX; known != equal.size();) {
      known = equal.size();
      for (const Linear &equation : equations) {
        solve(equation, equal);
      }
    }
    return equal;
  }

private:
  /// Whether an index depends on nothing that the update changes.
  bool is_stable(const Expr &index) const {
    const std::vector<Expr> reads = find_all(index, Op::Reference);
    return !index->has_effects &&
           std::none_of(reads.begin(), reads.end(), [&](const Expr &read) { return callee_of(read) == &func_; });
  }

  /// Removes and returns the terms that are the same in both iterations.
  std::vector<Linear::Term> take_invariants(Linear &index) const {
    const auto varies = [&](const Linear::Term &term) { return uses_any(term.atom, rvars_); };
    std::vector<Linear::Term> invariants = index.terms;
    std::erase_if(invariants, varies);
    std::erase_if(index.terms, std::not_fn(varies));
    return invariants;
  }

  /// Whether the terms of both sides together cannot make up the constant of the first, as even steps miss odd points.
  static bool never_equal(const Linear &first, const Linear &second) {
    int64_t divisor = 0;
    for (const Linear *side : {&first, &second}) {
      for (const Linear::Term &term : side->terms) {
        divisor = std::gcd(divisor, term.coefficient);
      }
    }
    return divisor == 0 ? first.constant != 0 : first.constant % divisor != 0;
  }

  /// The atoms of the equation stand for the differences between the RVars of the two iterations.
  /// An RVar whose step is longer than the span of all the others is a digit of its own, so it cannot differ.
  void solve(const Linear &equation, ExprSet &equal) const {
    for (const auto &[candidate, step] : equation.terms) {
      int64_t span = std::abs(equation.constant);
      for (const auto &[other, coefficient] : equation.terms) {
        if (other != candidate && !equal.contains(other)) {
          const std::optional<int64_t> &extent = extents_.at(other);
          const bool is_small = extent && std::abs(coefficient) < largest_span / *extent;
          span += is_small ? std::abs(coefficient) * (*extent - 1) : largest_span;
        }
      }
      if (span < std::min(std::abs(step), largest_span)) {
        equal.insert(candidate);
      }
    }
  }

  bool are_disjoint(const Expr &a, const Expr &b) {
    if (a->reads_memory || b->reads_memory) {
      return false;
    }
    bool disjoint = false;
    run_on_large_stack([&] {
      Analyzer analyzer;
      const Interval first = analyzer.bounds(a, ranges_);
      const Interval second = analyzer.bounds(b, ranges_);
      const auto is_below = [&](const Expr &max, const Expr &min) {
        return max.defined() && min.defined() && analyzer.can_prove(max < min);
      };
      disjoint = is_below(first.max, second.min) || is_below(second.max, first.min);
    });
    return disjoint;
  }

  const FuncContents &func_;
  ExprSet rvars_;
  ExprMap<Interval> ranges_;
  ExprMap<std::optional<int64_t>> extents_;
};

} // namespace

std::vector<Expr> self_reads(const FuncContents &func, const Definition &definition) {
  std::vector<Expr> reads;
  for_each_part(definition, [&](const Expr &part) {
    for (const Expr &read : find_all(part, Op::Reference)) {
      if (callee_of(read) == &func) {
        reads.push_back(read);
      }
    }
  });
  return reads;
}

const std::set<std::string> &ordered_rvars(const FuncContents &func, const Definition &definition) {
  if (definition.ordered) {
    return *definition.ordered;
  }
  std::set<std::string> ordered;
  RaceFinder finder(func, definition);
  std::vector<std::vector<Expr>> accesses{definition.args};
  for (const Expr &read : self_reads(func, definition)) {
    if (read->operands != definition.args) {
      accesses.push_back(read->operands);
    }
  }
  for (const std::vector<Expr> &store : stored_points(func, definition)) {
    for (size_t i = 0; i < accesses.size() && ordered.size() < definition.reduction.size(); i++) {
      const ExprSet equal = finder.equal_if_they_meet(store, accesses[i]);
      for (const ReductionVariable &rvar : definition.reduction) {
        if (!equal.contains(rvar.variable)) {
          ordered.insert(rvar.variable->entity->name);
        }
      }
    }
  }
  return definition.ordered.emplace(std::move(ordered));
}

} // namespace sylvite::ir
