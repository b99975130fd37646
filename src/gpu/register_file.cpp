#include "gpu/register_file.h"

#include <algorithm>

#include "gpu/block_shape.h"
#include "ir/build.h"

namespace sylvite::ir {

int RegisterFile::find(const Expr &access, const Expr &guard, bool writes, const std::string &stage) {
  std::vector<Expr> key(indices_of(access).begin(), indices_of(access).end());
  key.push_back(guard);
  auto [known, is_new] = known_[writes ? 1 : 0].try_emplace(make_node(Op::Concat, Int(32), std::move(key)));
  if (is_new) {
    known->second = assign(touched(access, guard, stage), writes, stage);
  }
  return known->second;
}

std::vector<RegisterSource> RegisterFile::find_in_warp(const Expr &access, const Expr &guard,
                                                       const std::string &stage) const {
  std::vector<RegisterSource> sources;
  bool is_plain = true;
  for (const auto &[reader, element] : touched(access, guard, stage)) {
    const int holder = holder_of(element, reader, stage);
    sources.push_back({reader, holder, threads_[holder].registers.at(element)});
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
  for (const auto &[reader, wanted] : touched(with_indices(access, fixed), guard, stage)) {
    for (const auto &[element, writers] : holders_) {
      RegisterSource source{0, 0, 0};
      bool matches = true;
      for (size_t d = 0; d < element.size(); d++) {
        source.key += weights[d] * static_cast<int>(element[d]);
        matches = matches && (weights[d] != 0 || element[d] == wanted[d]);
      }
      if (!matches) {
        continue;
      }
      const int holder = holder_of(element, reader, stage);
      source.holder = holder % static_cast<int>(extents_[0]);
      source.number = threads_[holder].registers.at(element);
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
  for (const auto &[element, writers] : stage_writers_) {
    auto [holders, is_new] = holders_.try_emplace(element, writers);
    if (holders->second != writers) {
      refuse(stage, " writes an element that another thread holds");
    }
  }
  stage_writers_.clear();
  known_[1].clear();
}

int RegisterFile::holder_of(const Element &element, int reader, const std::string &stage) const {
  if (threads_[reader].registers.contains(element)) {
    return reader;
  }
  const int row = static_cast<int>(extents_[0]);
  const int end = std::min((reader / warp_size + 1) * warp_size, (reader / row + 1) * row);
  for (int lane = std::max(reader / warp_size * warp_size, reader / row * row); lane < end; lane++) {
    if (threads_[lane].registers.contains(element)) {
      return lane;
    }
  }
  refuse(stage, " reads an element that none of the reader's own lanes computed");
}

RegisterFile::Touches RegisterFile::touched(const Expr &access, const Expr &guard, const std::string &stage) const {
  std::vector<IndexProgram> indices;
  for (const Expr &index : indices_of(access)) {
    std::optional<IndexProgram> program = IndexProgram::compile(index, thread_ids_);
    if (!program) {
      user_error(array_->name, " is stored in Register, but ", stage, " accesses it at the index ", index,
                 ", which is not constant after unrolling. Unroll the loops in that index, or store ", array_->name,
                 " in Stack or GPUShared.");
    }
    indices.push_back(std::move(*program));
  }
  // A guard that depends on the data or the sizes is taken to hold.
  std::vector<IndexProgram> guards;
  for (const Expr &condition : conjuncts(guard)) {
    if (std::optional<IndexProgram> program = IndexProgram::compile(condition, thread_ids_)) {
      guards.push_back(std::move(*program));
    }
  }
  Touches touches;
  int thread = 0;
  for_each_point(extents_, [&](std::span<const int64_t> ids) {
    if (std::ranges::all_of(guards, [&](const IndexProgram &holds) { return holds(ids) != 0; })) {
      Element &element = touches.emplace_back(thread, indices.size()).second;
      std::ranges::transform(indices, element.begin(), [&](const IndexProgram &index) { return index(ids); });
    }
    thread++;
    return true;
  });
  return touches;
}

int RegisterFile::assign(const Touches &touches, bool writes, const std::string &stage) {
  std::optional<int> chosen;
  for (const auto &[thread, element] : touches) {
    auto held = threads_[thread].registers.find(element);
    if (held == threads_[thread].registers.end()) {
      if (!writes) {
        refuse(stage, " reads an element that another thread computed");
      }
    } else if (held->second != chosen.value_or(held->second)) {
      refuse(stage, " picks among a thread's elements by the thread's number");
    } else {
      chosen = held->second;
    }
  }
  int number = chosen ? *chosen : size_++;
  for (const auto &[thread, element] : writes ? touches : Touches()) {
    bool is_new = threads_[thread].registers.emplace(element, number).second;
    if (is_new && !threads_[thread].used.insert(number).second) {
      refuse(stage, " picks among a thread's elements by the thread's number");
    }
    stage_writers_[element].insert(thread);
  }
  return number;
}

} // namespace sylvite::ir
