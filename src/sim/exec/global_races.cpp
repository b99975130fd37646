#include "sim/exec/global_races.h"

#include "sim/error.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <tuple>
#include <utility>

namespace sylvite::sim {

namespace {

constexpr uint32_t word_bytes = 4, page_words = 256;
// Past this many, the entries of the blocks that have ended are retired.
constexpr size_t most_live_entries = 1 << 22;
constexpr size_t most_entries = (1 << 27) - 1; // What a Word can point to.

/// The kinds of access that one of this kind must be ordered with.
uint8_t rivals_of(Access access) {
  constexpr uint8_t write = kind_bit(Access::Write), read = kind_bit(Access::Read);
  switch (access) {
  case Access::Read:
    return write | strong_stores;
  case Access::StrongRead:
    return write;
  case Access::Write:
    return all_kinds;
  default:
    return write | read;
  }
}

/// Whether two words agree in the bytes of a mask.
bool agree(uint32_t a, uint32_t b, uint8_t bytes) {
  for (const int byte : LanesOf(bytes)) {
    if (((a ^ b) >> 8 * byte & 0xff) != 0) {
      return false;
    }
  }
  return true;
}

} // namespace

void GlobalRaces::start_block(const Dim3 &index) {
  block_ = (index[2] * launch_.grid[1] + index[1]) * launch_.grid[0] + index[0];
  if (entries_.size() - retired_entries_ > std::max(most_live_entries, words_.size() / 8)) {
    retire_entries();
  }
}

/// Whatever an ended block did races with all others alike, whichever lane did it and when. So the words that one warp
/// touched can share one list, and a word then costs little more than its own four bytes.
void GlobalRaces::retire_entries() {
  std::vector<Entry> retired(entries_.begin(), entries_.begin() + static_cast<ptrdiff_t>(retired_entries_));
  std::map<std::tuple<uint32_t, const Instruction *, uint32_t, uint32_t, uint32_t>, uint32_t> places;
  for (Word &word : words_) {
    uint32_t list = word.newest;
    while (list >= retired_entries_) {
      list = entries_[list].next;
    }
    for (uint32_t at = word.newest; at >= retired_entries_; at = entries_[at].next) {
      Entry entry = entries_[at];
      entry.next = list;
      entry.lanes = 0;
      const auto [place, is_new] = places.try_emplace(
          {entry.block, entry.instruction, uint32_t{entry.warp}, uint32_t{entry.bytes}, list}, retired.size());
      if (is_new) {
        retired.push_back(entry);
      }
      list = place->second;
    }
    word.newest = list;
  }
  entries_ = std::move(retired);
  retired_entries_ = entries_.size();
  free_entries_ = 0;
}

void GlobalRaces::forget() {
  for (auto &[allocation, table] : page_tables_) {
    std::fill(table.begin(), table.end(), 0);
  }
  words_.clear();
  entries_.resize(1);
  retired_entries_ = 1;
  free_entries_ = 0;
  has_acquired_ = false;
}

void GlobalRaces::select(const Allocation &allocation) {
  if (has_acquired_) {
    forget();
  }
  if (allocation_ != &allocation) {
    std::vector<uint32_t> &table = page_tables_[&allocation];
    table.resize(allocation.size / (uint64_t{word_bytes} * page_words) + 2);
    allocation_ = &allocation;
    page_table_ = table.data();
  }
}

inline GlobalRaces::Word &GlobalRaces::word_at(Value address) {
  const uint64_t index = address / word_bytes - allocation_->address / word_bytes;
  uint32_t &page_end = page_table_[index / page_words];
  if (page_end == 0) {
    page_end = static_cast<uint32_t>(words_.size()) + page_words;
    words_.resize(page_end);
  }
  return words_[page_end - page_words + index % page_words];
}

void GlobalRaces::report(Value address, const Entry &current, int thread, const Entry &earlier, int other,
                         bool is_ordered) const {
  const std::string name = launch_.buffer_name(*allocation_);
  const Value byte = address + std::countr_zero<Bytes>(current.bytes & earlier.bytes) - allocation_->address;
  const Dim3 &grid = launch_.grid;
  const Dim3 block{earlier.block % grid[0], earlier.block / grid[0] % grid[1], earlier.block / grid[0] / grid[1]};
  const bool is_foreign = earlier.block != block_;
  const std::string what = text(launch_.thread_name(thread), " ", present_tense(current.access), " offset ", byte,
                                " of ", name.empty() ? "a global allocation" : quote(name), ", which ",
                                earlier.lanes != 0 ? launch_.thread_name(other) : text("warp ", other / warp_size),
                                is_foreign ? " of block " + to_text(block) : "",
                                is_store(earlier.access) ? " wrote" : " read", " at ", earlier.instruction->location());
  if (is_ordered) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "non-coherent read of written memory: ", what,
         ", but ld.global.nc may not see that");
  }
  const char *lack = earlier.engine != 0 ? ", with no wait for that TMA copy to end" : ", with no barrier between them";
  fail(CUDA_ERROR_LAUNCH_FAILED, "global-memory race (", is_store(current.access) ? "write" : "read", " after ",
       is_store(earlier.access) ? "write" : "read", "): ", what, is_foreign ? ", and no barrier orders blocks" : lack);
}

void GlobalRaces::check(const Word &word, Value address, const Entry &current, bool is_noncoherent) {
  const bool is_fenced = launch_.kernel->has_memory_fence;
  const uint8_t rivals = rivals_of(current.access);
  for (uint32_t at = word.newest; at != 0; at = entries_[at].next) {
    const Entry &earlier = entries_[at];
    const Bytes overlap = earlier.bytes & current.bytes;
    const bool is_foreign = earlier.block != block_;
    if (overlap == 0) {
      continue;
    }
    if ((kind_bit(earlier.access) & rivals) == 0) {
      // Blocks have no clocks. Once one hands over to another, all that came before counts as ordered.
      has_acquired_ |= is_foreign && is_store(earlier.access) && (is_fenced || earlier.instruction->has(Release)) &&
                       current.access != Access::StrongWrite && (is_fenced || current.instruction->has(Acquire));
      continue;
    }
    const bool both_write = earlier.access == Access::Write && current.access == Access::Write;
    uint32_t written = earlier.value;
    if (both_write && earlier.lanes == 0) { // Nothing can have changed it since without a race.
      std::memcpy(&written, allocation_->data + (address - allocation_->address), std::bit_width(overlap));
    }
    if ((both_write && agree(written, current.value, overlap)) ||
        (!is_foreign && is_settled(earlier) && !is_noncoherent)) {
      continue;
    }
    for (const int lane : LanesOf(current.lanes)) {
      for (const int other_lane : LanesOf(std::max<Mask>(earlier.lanes, 1))) {
        const int thread = current.warp * warp_size + lane, other = earlier.warp * warp_size + other_lane;
        const bool is_ordered =
            !is_foreign && ordering_.sees(thread, earlier.engine != 0 ? earlier.engine : other, earlier.time);
        if (!is_ordered || is_noncoherent) {
          report(address, current, thread, earlier, other, is_ordered);
        }
      }
    }
  }
}

/// Takes from an earlier entry of this block what the current one stands for too, and says whether that was all of it.
bool GlobalRaces::supersedes(const Entry &current, Entry &earlier) const {
  // A thread's access and an engine's do not stand for each other, since either may end first.
  if (earlier.engine != current.engine && !is_settled(earlier)) {
    return false;
  }
  const bool overwrites = current.access == Access::Write;
  const bool is_same_warp = earlier.warp == current.warp;
  if (overwrites && (is_settled(earlier) || (is_same_warp && earlier.lanes == current.lanes))) {
    earlier.bytes &= ~current.bytes;
    return earlier.bytes == 0;
  }
  if ((!overwrites && earlier.access != current.access) || (earlier.bytes & ~current.bytes) != 0) {
    return false;
  }
  earlier.lanes &= is_same_warp ? ~current.lanes : all_lanes;
  return is_settled(earlier) || earlier.lanes == 0;
}

inline void GlobalRaces::record(Word &word, const Entry &current) {
  for (uint32_t at = word.newest, before = 0; at != 0;) {
    Entry &earlier = entries_[at];
    const uint32_t next = earlier.next;
    if (earlier.block != block_) {
      // Whatever races with the current access races with this one too.
      if (earlier.access == current.access && (current.bytes & ~earlier.bytes) == 0) {
        return;
      }
    } else if (earlier.instruction == current.instruction && earlier.warp == current.warp &&
               earlier.time == current.time && earlier.engine == current.engine && earlier.bytes == current.bytes &&
               earlier.value == current.value) {
      earlier.lanes |= current.lanes;
      return;
    } else if (supersedes(current, earlier)) {
      if (before == 0) {
        word.newest = next;
      } else {
        entries_[before].next = next;
      }
      earlier.next = std::exchange(free_entries_, at);
      at = before;
    }
    before = std::exchange(at, next);
  }
  uint32_t at = free_entries_;
  if (at != 0) {
    free_entries_ = entries_[at].next;
    entries_[at] = current;
  } else {
    if (entries_.size() > most_entries) {
      fail(CUDA_ERROR_OUT_OF_MEMORY, "the launch touches more global memory than the simulator can check for races");
    }
    at = static_cast<uint32_t>(entries_.size());
    entries_.push_back(current);
  }
  entries_[at].next = word.newest;
  word.newest = at;
  word.kinds |= kind_bit(current.access);
}

inline void GlobalRaces::touch(Threads threads, Value address, const GlobalAccess &access, const uint8_t *stored) {
  const bool is_plain = access.access == Access::Read || access.access == Access::Write;
  const bool may_acquire = !is_plain && (launch_.kernel->has_memory_fence || access.instruction.has(Acquire));
  const uint8_t to_check = may_acquire ? all_kinds : rivals_of(access.access);
  const uint32_t shift = address % word_bytes; // Only an access within one word can be unaligned.
  for (uint32_t done = 0; done < access.size; done += word_bytes) {
    const uint32_t size = std::min(access.size - done, word_bytes);
    Entry current{.instruction = &access.instruction,
                  .next = 0,
                  .block = block_,
                  .time = access.engine != 0 ? access.engine_time : ordering_.now(),
                  .lanes = threads.lanes,
                  .value = 0,
                  .warp = static_cast<uint32_t>(threads.warp),
                  .bytes = ((1U << size) - 1) << shift,
                  .engine = access.engine,
                  .access = access.access};
    if (stored) {
      uint32_t value = 0;
      std::memcpy(&value, stored + done, size);
      current.value = value << 8 * shift;
    }
    Word &word = word_at(address + done);
    if ((word.kinds & to_check) != 0) {
      check(word, address + done - shift, current, access.is_noncoherent);
    }
    record(word, current);
  }
}

void GlobalRaces::access(const Allocation &allocation, Threads threads, const Lanes &addresses,
                         const GlobalAccess &access) {
  select(allocation);
  for (Mask rest = threads.lanes; rest != 0;) {
    const int lane = first_lane(rest);
    // Neighbours that read one address are recorded together.
    const Mask before = rest;
    do {
      rest &= rest - 1;
    } while (!access.stored && rest != 0 && addresses[first_lane(rest)] == addresses[lane]);
    touch({threads.warp, before & ~rest}, addresses[lane], access,
          access.stored ? access.stored + size_t{access.size} * lane : nullptr);
  }
}

void GlobalRaces::access(const Allocation &allocation, int thread, Value address, const GlobalAccess &access) {
  select(allocation);
  touch({thread / warp_size, lane_bit(thread % warp_size)}, address, access, access.stored);
}

} // namespace sylvite::sim
