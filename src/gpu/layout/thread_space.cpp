#include "gpu/layout/thread_space.h"

#include <algorithm>
#include <numeric>

#include "gpu/layout/index_program.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

bool Digit::is_lane() const {
  return unit > 0 && warp_size % (unit * radix) == 0;
}

std::optional<ThreadSpace> ThreadSpace::of(std::span<const Launch::Axis> axes) {
  ThreadSpace space;
  for (const auto &[variable, extent] : axes) {
    const int64_t count = std::max<int64_t>(as_int(extent).value_or(most_threads + 1), 1);
    if (space.size_ * count > most_threads) {
      return std::nullopt;
    }
    space.variables_.push_back(variable);
    space.extents_.push_back(count);
    space.number_ = count == 1 ? space.number_ : space.number_ + variable * space.size_;
    space.size_ *= static_cast<int>(count);
  }
  return space;
}

Expr ThreadSpace::own(const Digit &digit) const {
  return number_ / digit.unit % digit.radix;
}

bool ThreadSpace::depends_on_thread(const Expr &e) const {
  return std::ranges::any_of(variables_, [&](const Expr &variable) { return uses_variable(e, variable); });
}

const std::vector<int32_t> &ThreadSpace::values(const Expr &e) const {
  auto [known, is_new] = values_.try_emplace(e);
  std::vector<int32_t> &values = known->second;
  if (std::optional<IndexProgram> program = is_new ? IndexProgram::compile(e, variables_) : std::nullopt) {
    values.reserve(size_);
    for_each_point(extents_, [&](std::span<const int64_t> ids) {
      values.push_back(static_cast<int32_t>((*program)(ids)));
      return true;
    });
  }
  return values;
}

std::vector<int> ThreadSpace::passing(const Expr &guard) const {
  std::vector<int> threads(size_);
  std::iota(threads.begin(), threads.end(), 0);
  for (const Expr &condition : conjuncts(guard)) {
    if (const std::vector<int32_t> &holds = values(condition); !holds.empty()) {
      std::erase_if(threads, [&](int thread) { return holds[thread] == 0; });
    }
  }
  return threads;
}

ConstantRange ThreadSpace::range(const Expr &e, const Expr &guard, Analyzer &analyzer) const {
  const std::vector<int32_t> *known = &values(e);
  if (known->empty()) {
    Analyzer::Scope holds = analyzer.assume(guard);
    const Expr simple = analyzer.simplify(without_likely(e));
    known = &values(simple);
    if (known->empty()) {
      return analyzer.range(simple);
    }
  }
  const std::vector<int> threads = passing(guard);
  if (threads.empty()) {
    return {0, 0};
  }
  const auto [least, greatest] = std::ranges::minmax(threads, {}, [&](int thread) { return (*known)[thread]; });
  return {(*known)[least], (*known)[greatest]};
}

std::optional<std::vector<Digit>> ThreadSpace::as_digits(const Expr &e) const {
  const std::vector<int32_t> &known = values(e);
  if (known.empty()) {
    return std::nullopt;
  }
  std::vector<Digit> digits;
  for (int unit = 1; unit < size_;) {
    Digit digit{known[unit] - known[0], 2, unit};
    while (unit * digit.radix < size_ && known[unit * digit.radix] - known[0] == digit.radix * digit.stride) {
      digit.radix++;
    }
    unit *= digit.radix;
    for (const int boundary : {warp_size, warpgroup_size}) {
      const int below = boundary / digit.unit;
      if (digit.unit < boundary && boundary < unit && boundary % digit.unit == 0 &&
          (digit.radix % below == 0 || unit >= size_)) {
        digits.push_back({digit.stride, below, digit.unit});
        digit = {digit.stride * below, (digit.radix + below - 1) / below, boundary};
      }
    }
    digits.push_back(digit);
  }
  std::erase_if(digits, [](const Digit &digit) { return digit.stride == 0; });
  for (int thread = 0; thread < size_; thread++) {
    int sum = known[0];
    for (const Digit &digit : digits) {
      sum += thread / digit.unit % digit.radix * digit.stride;
    }
    if (sum != known[thread]) {
      return std::nullopt;
    }
  }
  return digits;
}

} // namespace sylvite::ir
