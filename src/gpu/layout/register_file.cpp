#include "gpu/layout/register_file.h"

#include <algorithm>

#include "gpu/threads/block_shape.h"
#include "ir/build.h"
#include "lang/program/limits.h"

namespace sylvite::ir {

namespace {

/// Two 32-bit numbers as one key.
uint64_t pair_of(uint32_t high, uint32_t low) {
  return uint64_t{high} << 32 | low;
}

} // namespace

int RegisterFile::find(const Expr &access, const Expr &guard, bool writes, const std::string &stage) {
  auto [known, is_new] = known_[writes ? 1 : 0].try_emplace({access->fingerprint, guard->fingerprint});
  if (is_new) {
    known->second = assign(access, guard, writes, stage);
  }
  return known->second;
}

std::vector<RegisterSource> RegisterFile::find_in_warp(const Expr &access, const Expr &guard,
                                                       const std::string &stage) const {
  std::vector<RegisterSource> sources;
  bool is_plain = true;
  for (const auto &[reader, element] : touched(access, guard, stage)) {
    const uint32_t holder = holder_of(element, reader, stage);
    sources.push_back(
        {static_cast<int>(reader), static_cast<int>(holder), copies_.at(pair_of(element, holder)).number});
    is_plain = is_plain && holder == reader && sources.back().number == sources[0].number;
  }
  return is_plain ? std::vector<RegisterSource>() : sources;
}

std::vector<RegisterSource> RegisterFile::find_by_key(const Expr &access, const Expr &guard, const Layout &layout,
                                                      const std::string &stage, Expr &key) const {
  std::vector<Expr> fixed(indices_of(access).begin(), indices_of(access).end());
  std::vector<int> weights(fixed.size(), 0);
  key = 0;
  for (int d = 0, weight = 1; d < std::ssize(fixed); d++) {
    if (is_dynamic(fixed[d])) {
      key = key + std::exchange(fixed[d], 0) * weight;
      weights[d] = weight;
      weight *= static_cast<int>(as_int(layout.dimensions[d].extent).value_or(0));
    }
  }
  std::map<int, RegisterSource> by_key;
  for (const Touch &touch : touched(with_indices(access, fixed), guard, stage)) {
    const uint32_t reader = touch.thread;
    for (const auto &[element, holders] : holders_) {
      RegisterSource source{0, 0, 0};
      bool matches = holders.settled.has_value();
      for (size_t d = 0; d < fixed.size(); d++) {
        source.key += weights[d] * holders.indices[d];
        matches = matches && (weights[d] != 0 || holders.indices[d] == values_of(fixed[d])[reader]);
      }
      if (!matches) {
        continue;
      }
      const uint32_t holder = holder_of(element, reader, stage);
      source.holder = static_cast<int>(holder % extents_[0]);
      source.number = copies_.at(pair_of(element, holder)).number;
      const RegisterSource &agreed = by_key.emplace(source.key, source).first->second;
      if (agreed.holder != source.holder || agreed.number != source.number) {
        refuse(stage, " picks among elements by both the thread's number and a loop that is not unrolled");
      }
    }
  }
  std::vector<RegisterSource> sources;
  std::ranges::transform(by_key, std::back_inserter(sources), [](const auto &entry) { return entry.second; });
  return sources;
}

Expr RegisterFile::thread_number() const {
  Expr number = 0;
  for (size_t axis = 3; axis-- > 0;) {
    number = extents_[axis] == 1 ? number : number * static_cast<int>(extents_[axis]) + thread_ids_[axis];
  }
  return number;
}

void RegisterFile::finish_stage(const std::string &stage) {
  for (Holders *holders : written_) {
    if (holders->writers != holders->count || holders->count != holders->settled.value_or(holders->count)) {
      refuse(stage, " writes an element that another thread holds");
    }
    holders->settled = std::exchange(holders->writers, 0);
  }
  written_.clear();
  stage_number_++;
  known_[1].clear();
}

uint32_t RegisterFile::holder_of(uint32_t element, uint32_t reader, const std::string &stage) const {
  if (copies_.contains(pair_of(element, reader))) {
    return reader;
  }
  const auto row = static_cast<uint32_t>(extents_[0]);
  const auto warp = static_cast<uint32_t>(warp_size);
  const uint32_t end = std::min((reader / warp + 1) * warp, (reader / row + 1) * row);
  for (uint32_t lane = std::max(reader / warp * warp, reader / row * row); lane < end; lane++) {
    if (copies_.contains(pair_of(element, lane))) {
      return lane;
    }
  }
  refuse(stage, " reads an element that none of the reader's own lanes computed");
}

const std::vector<int32_t> &RegisterFile::values_of(const Expr &e) const {
  auto [known, is_new] = values_.try_emplace(e);
  std::vector<int32_t> &values = known->second;
  if (std::optional<IndexProgram> program = is_new ? IndexProgram::compile(e, thread_ids_) : std::nullopt) {
    for_each_point(extents_, [&](std::span<const int64_t> ids) {
      values.push_back(static_cast<int32_t>((*program)(ids)));
      return true;
    });
  }
  return values;
}

std::vector<RegisterFile::Touch> RegisterFile::touched(const Expr &access, const Expr &guard,
                                                       const std::string &stage) const {
  std::vector<Touch> touches(extents_[0] * extents_[1] * extents_[2]);
  for (uint32_t thread = 0; thread < touches.size(); thread++) {
    touches[thread].thread = thread;
  }
  // A guard that depends on the data or the sizes is taken to hold.
  for (const Expr &condition : conjuncts(guard)) {
    if (const std::vector<int32_t> &holds = values_of(condition); !holds.empty()) {
      std::erase_if(touches, [&](const Touch &touch) { return holds[touch.thread] == 0; });
    }
  }
  std::span<const Expr> indices = indices_of(access);
  for (size_t d = 0; d < indices.size(); d++) {
    const std::vector<int32_t> &values = values_of(indices[d]);
    if (values.empty()) {
      user_error(stored_, ", but ", stage, " accesses it at the index ", indices[d],
                 ", which is not constant after unrolling. Unroll the loops in that index, or store ", array_->name,
                 touches.size() > 1 ? " in GPUShared." : " in Stack or GPUShared.");
    }
    for (auto &[thread, element] : touches) {
      auto index = static_cast<uint32_t>(values[thread]);
      element = d == 0 ? index : elements_.try_emplace(pair_of(element, index), elements_.size()).first->second;
    }
  }
  return touches;
}

int RegisterFile::assign(const Expr &access, const Expr &guard, bool writes, const std::string &stage) {
  const std::vector<Touch> touches = touched(access, guard, stage);
  std::optional<int> chosen;
  for (const auto &[thread, element] : touches) {
    auto held = copies_.find(pair_of(element, thread));
    if (held == copies_.end()) {
      if (!writes) {
        refuse(stage, " reads an element that another thread computed");
      }
    } else if (held->second.number != chosen.value_or(held->second.number)) {
      refuse(stage, " picks among a thread's elements by the thread's number");
    } else {
      chosen = held->second.number;
    }
  }
  int number = chosen ? *chosen : size_++;
  if (const int64_t threads = extents_[0] * extents_[1] * extents_[2]; size_ * threads > limits::register_elements) {
    user_error(stored_, ", but its ", threads, " threads hold more than the limit of ", limits::register_elements,
               " elements between them. Use a smaller tile.");
  }
  if (writes) {
    for (const Touch &touch : touches) {
      note_write(access, touch, number, stage);
    }
  }
  return number;
}

void RegisterFile::note_write(const Expr &access, const Touch &touch, int number, const std::string &stage) {
  auto [copy, is_new] = copies_.try_emplace(pair_of(touch.element, touch.thread), Copy{number});
  if (is_new && !used_.insert(pair_of(number, touch.thread)).second) {
    refuse(stage, " picks among a thread's elements by the thread's number");
  }
  if (std::exchange(copy->second.last_writing_stage, stage_number_) != stage_number_) {
    Holders &holders = holders_[touch.element];
    if (holders.count == 0) {
      for (const Expr &index : indices_of(access)) {
        holders.indices.push_back(values_of(index)[touch.thread]);
      }
    }
    holders.count += is_new ? 1 : 0;
    if (holders.writers++ == 0) {
      written_.push_back(&holders);
    }
  }
}

} // namespace sylvite::ir
