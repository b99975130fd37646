#include "gpu/layout/register_file.h"

#include <algorithm>

#include "gpu/layout/index_program.h"
#include "ir/build.h"
#include "lang/program/limits.h"
#include "lang/schedule/gpu_sizes.h"

namespace sylvite::ir {

RegisterFile::RegisterFile(const Allocate &allocate, const ThreadSpace *threads, std::string stored)
    : name_(allocate.array->name), stored_(std::move(stored)), threads_(threads),
      distribution_(allocate.distribution ? allocate.distribution : std::make_shared<Distribution>()),
      is_shared_by_lanes_(allocate.is_shared_by_lanes && threads != nullptr),
      has_digits_(!allocate.distribution || distribution_->covers(allocate.layout.dimensions.size())) {}

const RegisterFile::Location &RegisterFile::locate(const Expr &access, const Expr &guard, bool writes,
                                                   const std::string &stage, Analyzer &analyzer) {
  auto [known, is_new] = known_[writes ? 1 : 0].try_emplace({access->fingerprint, guard->fingerprint});
  if (is_new) {
    known->second = is_private()  ? locate_own(access, stage)
                    : has_digits_ ? locate_shared(access, guard, writes, stage, analyzer)
                                  : locate_irregular(access, guard, writes, stage);
  }
  return known->second;
}

void RegisterFile::refuse_index(const Expr &index, const std::string &stage) const {
  user_error(stored_, ", but ", stage, " accesses it at the index ", index,
             ", which is not constant after unrolling. Unroll the loops in that index, or store ", name_,
             is_private() || threads_->size() == 1 ? " in Stack or GPUShared." : " in GPUShared.");
}

int RegisterFile::number_of(std::vector<int64_t> digits) {
  const int number = numbers_.try_emplace(std::move(digits), size()).first->second;
  if (const int64_t threads = is_private() ? 1 : threads_->size(); size() * threads > limits::register_elements) {
    user_error(stored_, ", but its ", threads, " threads hold more than the limit of ", limits::register_elements,
               " elements between them. Use a smaller tile.");
  }
  return number;
}

RegisterFile::Location RegisterFile::locate_own(const Expr &access, const std::string &stage) {
  std::vector<int64_t> digits;
  for (const Expr &index : indices_of(access)) {
    const std::optional<IndexProgram> known = IndexProgram::compile(index, {});
    if (!known) {
      refuse_index(index, stage);
    }
    digits.push_back((*known)({}));
  }
  return {{}, {{number_of(std::move(digits)), {}}}};
}

RegisterFile::Location RegisterFile::locate_shared(const Expr &access, const Expr &guard, bool writes,
                                                   const std::string &stage, Analyzer &analyzer) {
  const bool may_cross_lanes = is_shared_by_lanes_ && !writes;
  for (const Expr &index : indices_of(access)) {
    if (!may_cross_lanes && threads_->values(index).empty()) {
      refuse_index(index, stage);
    }
  }
  Expr lane = threads_->number();
  std::vector<Expr> values;
  std::vector<int64_t> firsts, counts;
  for (const auto &[digit, value] : distribution_->digits_of(indices_of(access))) {
    const Expr offset = digit.is_register() ? value : value - threads_->own(digit);
    const ConstantRange range = threads_->range(offset, guard, analyzer);
    if (digit.is_register()) {
      const bool is_fixed = range.min && range.min == range.max;
      if (!is_fixed && !may_cross_lanes) {
        refuse(stage, " picks among a thread's elements by the thread's number");
      }
      values.push_back(value);
      firsts.push_back(is_fixed ? *range.min : std::max<int64_t>(range.min.value_or(0), 0));
      counts.push_back(is_fixed ? 1
                                : std::max<int64_t>(std::min<int64_t>(range.max.value_or(INT32_MAX), digit.radix - 1) -
                                                        firsts.back() + 1,
                                                    1));
    } else if (range.min != 0 || range.max != 0) {
      // The last lanes of a small block are a warp too.
      if (!may_cross_lanes || !(digit.is_lane() || threads_->size() <= warp_size)) {
        refuse(stage, writes            ? " writes an element that another thread holds"
                      : may_cross_lanes ? " reads an element that none of the reader's own lanes computed"
                                        : " reads an element that another thread computed");
      }
      lane = lane + offset * digit.unit;
    }
  }
  check_copies(guard, writes, stage);

  Location location{lane == threads_->number() ? Expr() : lane, {}};
  for_each_point(counts, [&](std::span<const int64_t> point) {
    std::vector<int64_t> digits = firsts;
    Expr is_chosen = boolean(true);
    for (size_t i = 0; i < digits.size(); i++) {
      digits[i] += point[i];
      is_chosen = counts[i] == 1 ? is_chosen : is_chosen && equal(values[i], constant(Int(32), digits[i]));
    }
    location.registers.emplace_back(number_of(std::move(digits)), is_chosen);
    return true;
  });
  return location;
}

/// A loop that fuses part of a dimension has no digits. Each element is then where the first store to it left it.
RegisterFile::Location RegisterFile::locate_irregular(const Expr &access, const Expr &guard, bool writes,
                                                      const std::string &stage) {
  std::optional<int> number;
  for (const int thread : threads_->passing(guard)) {
    std::vector<int32_t> element;
    for (const Expr &index : indices_of(access)) {
      if (threads_->values(index).empty()) {
        refuse_index(index, stage);
      }
      element.push_back(threads_->values(index)[thread]);
    }
    if (writes && !holders_.contains(element)) {
      holders_[element] = {thread, number ? *number : number_of({size()})};
    }
    const auto holder = holders_.find(element);
    if (holder == holders_.end() || holder->second.first != thread) {
      refuse(stage, writes ? " writes an element that another thread holds"
                           : " reads an element that another thread computed");
    }
    if (number.value_or(holder->second.second) != holder->second.second) {
      refuse(stage, " picks among a thread's elements by the thread's number");
    }
    number = holder->second.second;
  }
  return {{}, {{number ? *number : number_of({size()}), {}}}};
}

/// The first store says which threads hold copies. Only they may read, and a later store must reach all of them.
void RegisterFile::check_copies(const Expr &guard, bool writes, const std::string &stage) {
  const std::vector<int> passing = threads_->passing(guard);
  auto copy_of = [&](int thread) { return thread - distribution_->first_copy(thread); };
  if (has_copy_.empty() && (!writes || passing.empty())) {
    return;
  }
  if (has_copy_.empty()) {
    has_copy_.resize(threads_->size());
    std::ranges::for_each(passing, [&](int thread) { has_copy_[copy_of(thread)] = true; });
  }
  std::vector<bool> passes(threads_->size()), is_written(threads_->size());
  for (const int thread : passing) {
    if (!has_copy_[copy_of(thread)] && !writes) {
      refuse(stage, " reads an element that another thread computed");
    }
    passes[thread] = is_written[distribution_->first_copy(thread)] = true;
  }
  for (int thread = 0; thread < threads_->size() && writes; thread++) {
    if (!passes[thread] && has_copy_[copy_of(thread)] && is_written[distribution_->first_copy(thread)]) {
      refuse(stage, " writes an element that another thread holds");
    }
  }
}

} // namespace sylvite::ir
