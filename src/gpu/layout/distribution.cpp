#include "gpu/layout/distribution.h"

#include <algorithm>

#include "arith/linear.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// A Number while its digits are being looked for.
struct Candidate {
  std::vector<int> weights;
  Expr value;
  /// 0 if it is not known.
  int extent;
};

/// Each step of a loop adds some stride. The least of those above a thread's digit starts a digit of registers.
std::optional<std::vector<Digit>> find_digits(const Candidate &number, const ThreadSpace &threads) {
  Linear of_thread = linear_form(number.value);
  std::vector<int64_t> steps{1};
  std::erase_if(of_thread.terms, [&](const Linear::Term &term) {
    return !threads.depends_on_thread(term.atom) && (steps.push_back(std::abs(term.coefficient)), true);
  });
  std::optional<std::vector<Digit>> digits = threads.as_digits(of_thread.to_expr());
  if (!digits) {
    return std::nullopt;
  }
  std::ranges::sort(*digits, {}, &Digit::stride);
  std::ranges::sort(steps);
  std::vector<Digit> all;
  for (size_t i = 0; i <= digits->size(); i++) {
    const int below = i > 0 ? (*digits)[i - 1].stride : 0;
    const bool is_top = i == digits->size();
    const int limit = !is_top ? (*digits)[i].stride : number.extent > 0 ? number.extent : INT32_MAX;
    if (!is_top && limit <= below) {
      return std::nullopt;
    }
    if (auto step = std::ranges::upper_bound(steps, below); step != steps.end() && *step < limit) {
      all.push_back({static_cast<int>(*step), static_cast<int>((limit + *step - 1) / *step)});
    }
    if (!is_top) {
      all.push_back((*digits)[i]);
    }
  }
  std::ranges::reverse(all);
  return all;
}

size_t count_divisions(const Expr &e) {
  return find_all(e, Op::Div).size() + find_all(e, Op::Mod).size();
}

/// Undoes one step of a fused loop, in which `inner` is n % w and `outer` is n / w.
std::optional<Candidate> unfuse(const Candidate &inner, const Candidate &outer, Analyzer &analyzer) {
  const int64_t width = inner.value.op() == Op::Mod ? as_int(inner.value[1]).value_or(0) : 0;
  if (width < std::max(inner.extent, 1) || width * std::max(outer.extent, 1) > INT32_MAX) {
    return std::nullopt;
  }
  Candidate both{inner.weights, analyzer.simplify(inner.value + outer.value * static_cast<int>(width)),
                 outer.extent * static_cast<int>(width)};
  for (size_t d = 0; d < both.weights.size(); d++) {
    both.weights[d] += outer.weights[d] * static_cast<int>(width);
  }
  const bool is_simpler = count_divisions(both.value) < count_divisions(inner.value + outer.value);
  return is_simpler ? std::optional(both) : std::nullopt;
}

bool unfuse_one(std::vector<Candidate> &candidates, const ThreadSpace &threads, Analyzer &analyzer) {
  for (size_t inner = 0; inner < candidates.size(); inner++) {
    for (size_t outer = 0; outer < candidates.size(); outer++) {
      if (inner == outer || candidates[inner].value.op() != Op::Mod ||
          (find_digits(candidates[inner], threads) && find_digits(candidates[outer], threads))) {
        continue;
      }
      if (std::optional<Candidate> both = unfuse(candidates[inner], candidates[outer], analyzer)) {
        candidates[inner] = std::move(*both);
        candidates.erase(candidates.begin() + static_cast<ptrdiff_t>(outer));
        return true;
      }
    }
  }
  return false;
}

} // namespace

Expr Distribution::Number::of(std::span<const Expr> indices) const {
  Expr sum = 0;
  for (size_t d = 0; d < weights.size(); d++) {
    sum = weights[d] == 0 ? sum : sum + indices[d] * weights[d];
  }
  return sum;
}

bool Distribution::Number::has_threads() const {
  return !std::ranges::all_of(digits, &Digit::is_register);
}

std::vector<Distribution::Value> Distribution::digits_of(std::span<const Expr> indices) const {
  std::vector<Value> values;
  for (const Number &number : numbers) {
    Expr rest = number.of(indices);
    for (const Digit &digit : number.digits) {
      values.push_back({digit, rest / digit.stride});
      rest = rest % digit.stride;
    }
  }
  return values;
}

bool Distribution::covers(size_t dimensions) const {
  size_t covered = 0;
  for (const Number &number : numbers) {
    covered += number.weights.size() - std::ranges::count(number.weights, 0);
  }
  return covered == dimensions;
}

int Distribution::first_copy(int thread) const {
  int first = 0;
  for (const Number &number : numbers) {
    for (const Digit &digit : number.digits) {
      first += digit.is_register() ? 0 : thread / digit.unit % digit.radix * digit.unit;
    }
  }
  return first;
}

Distribution infer_distribution(std::span<const Expr> indices, const Layout *layout, const ThreadSpace &threads,
                                Analyzer &analyzer) {
  std::vector<Candidate> candidates;
  for (size_t d = 0; d < indices.size(); d++) {
    const int64_t extent = layout != nullptr ? as_int(layout->dimensions[d].extent).value_or(0) : 0;
    candidates.push_back(
        {std::vector<int>(indices.size()), analyzer.simplify(without_likely(indices[d])), static_cast<int>(extent)});
    candidates.back().weights[d] = 1;
  }
  while (unfuse_one(candidates, threads, analyzer)) {
  }
  Distribution distribution{{}, threads.size()};
  for (Candidate &candidate : candidates) {
    if (std::optional<std::vector<Digit>> digits = find_digits(candidate, threads)) {
      distribution.numbers.push_back({std::move(candidate.weights), std::move(*digits)});
    }
  }
  return distribution;
}

} // namespace sylvite::ir
