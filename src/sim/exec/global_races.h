// Finds races on global memory within one launch. Each word that is touched has a list of the accesses that a later one
// could race with. Threads of one block are ordered as for shared memory, and threads of different blocks are not.
// Callers have checked bounds and alignment.
#pragma once

#include "sim/exec/access.h"
#include "sim/exec/launch.h"
#include "sim/exec/ordering.h"

#include <unordered_map>

namespace sylvite::sim {

/// What one instruction does to global memory.
struct GlobalAccess {
  const Instruction &instruction;
  Access access; // From Read to Update.
  uint32_t size;
  const uint8_t *stored = nullptr; // What a Write stores: `size` bytes for each lane of the warp.
  bool is_noncoherent = false;     // ld.global.nc, whose cache does not see the launch's own writes.
  Agent engine = 0;                // If not 0, TMA makes the access for the thread, at this time of its own.
  Time engine_time = 0;
};

class GlobalRaces {
public:
  GlobalRaces(const Launch &launch, const Ordering &ordering) : launch_(launch), ordering_(ordering) {}

  void start_block(const Dim3 &index);
  /// Checks and records one access by each of some threads.
  void access(const Allocation &allocation, Threads threads, const Lanes &addresses, const GlobalAccess &access);
  /// The same for one thread, whose bytes are the first of `stored`.
  void access(const Allocation &allocation, int thread, Value address, const GlobalAccess &access);

private:
  using Bytes = uint8_t; // A mask of the four bytes of a word.

  /// Accesses of one kind by some lanes of one warp.
  struct Entry {
    const Instruction *instruction;
    uint32_t next;
    uint32_t block;
    Time time;
    Mask lanes;     // None once it is retired.
    uint32_t value; // Of a Write.
    uint32_t warp : 5, bytes : 4, engine : 15;
    Access access;
  };
  struct Word {
    uint32_t newest : 27 = 0; // Index 0 ends a list.
    uint32_t kinds : 5 = 0;   // A bit for each Access that the list has held.
  };

  void select(const Allocation &allocation);
  void touch(Threads threads, Value address, const GlobalAccess &access, const uint8_t *stored);
  Word &word_at(Value address);
  void check(const Word &word, Value address, const Entry &current, bool is_noncoherent);
  void record(Word &word, const Entry &current);
  bool supersedes(const Entry &current, Entry &earlier) const;
  [[noreturn]] void report(Value address, const Entry &current, int thread, const Entry &earlier, int other,
                           bool is_ordered) const;
  bool is_settled(const Entry &entry) const { return entry.engine == 0 && entry.time <= ordering_.settled(); }
  void retire_entries();
  void forget();

  const Launch &launch_;
  const Ordering &ordering_;
  uint32_t block_ = 0;
  bool has_acquired_ = false; // What another block released.

  std::unordered_map<const Allocation *, std::vector<uint32_t>> page_tables_; // Each page's end in `words_`, or 0.
  const Allocation *allocation_ = nullptr;
  uint32_t *page_table_ = nullptr;
  std::vector<Word> words_;
  std::vector<Entry> entries_{1};
  uint32_t free_entries_ = 0;
  size_t retired_entries_ = 1; // Those before this index are shared among words, and never change.
};

} // namespace sylvite::sim
