// A block's shared memory, with a shadow that holds, for each byte, its last write and every read since.
// Each access is checked against those by happens-before, so a race is found in whichever order the warps ran.
// Callers have checked bounds and alignment.
#pragma once

#include "sim/exec/access.h"
#include "sim/exec/launch.h"
#include "sim/exec/ordering.h"

namespace sylvite::sim {

/// An access, as the shadow remembers it.
struct Record {
  const Instruction *instruction = nullptr;
  Time time = 0;
  Agent agent : 24 = 0;
  Access access : 8 = Access::Read;
};

class SharedMemory {
public:
  SharedMemory(const Launch &launch, const Ordering &ordering);
  void reset();

  uint32_t end() const { return static_cast<uint32_t>(data_.size()); }
  bool contains(uint64_t address, uint64_t size) const { return address >= shared_start && address + size <= end(); }
  uint8_t *data(uint64_t address) { return &data_[address]; }
  /// For example: shared offset 128 ("tile").
  std::string describe(uint32_t address) const;

  /// Checks and records one access by each of some threads.
  void access(Threads threads, const Lanes &addresses, uint32_t size, Access access, const Instruction &instruction);
  /// Replaces the record of a cp.async in flight with that of its landing.
  void land(uint32_t address, uint32_t size, const Record &landing);
  /// Checks and records an engine's access to 16 aligned bytes, which `thread` started.
  void engine_write(int thread, uint32_t address, const Record &write);
  void engine_read(int thread, uint32_t address, const Record &read);
  /// Called when the ordering settles, after which no earlier read can race, unless with a TMA load.
  void forget_reads();

private:
  using Bytes = uint8_t; // A mask of the four bytes of a cell.
  static constexpr Bytes all_bytes = 15;

  struct Cell {
    Time write_time = 0; // Of the newest write, or `never` if that is not enough to tell that it is visible.
    Time read_time = 0;  // Of the newest reader.
    uint32_t readers = 0;
    Bytes written = 0;
    bool is_split = false; // Its bytes have writes of their own.
    uint8_t reader_kinds = 0;
    uint8_t readers_added = 0;
  };

  /// Reads, or strong accesses, by some lanes of one warp. They form a list for each cell, newest first.
  struct Reader {
    const Instruction *instruction;
    uint32_t next;
    Time time;
    Mask lanes;
    uint8_t warp;
    Bytes bytes;
    Access access;
  };

  void read_cell(Threads threads, uint32_t index, Bytes bytes, Access access, const Instruction &instruction);
  void write_cell(int thread, uint32_t index, Bytes bytes, const Record &write);
  void check_written(int thread, uint32_t index, Bytes bytes, const Record &current) const;
  void check_writes(int thread, uint32_t index, Bytes bytes, const Record &current) const;
  void check_readers(int thread, uint32_t index, Bytes bytes, const Record &current, uint8_t kinds) const;
  void check_fenced(int thread, uint32_t address, const Record &current, const Record &earlier) const;
  void check_engine_reads(int thread, uint32_t index, const Record &current) const;
  void add_reader(Cell &cell, const Reader &reader);
  void drop_superseded_readers(Cell &cell);
  template <class Predicate>
  void remove_readers(Cell &cell, const Predicate &should_remove);
  void store_write(uint32_t index, Bytes bytes, const Record &write);
  bool has_readers(const Cell &cell) const { return cell.read_time > (keeps_reads_ ? 0 : ordering_.settled()); }

  std::string describe_current(int thread, uint32_t address, const Record &current) const;
  [[noreturn]] void report_conflict(int thread, uint32_t address, const Record &current, const Record &earlier) const;

  const Launch &launch_;
  const Ordering &ordering_;
  bool keeps_reads_; // A barrier does not order a read before a TMA load.
  std::vector<uint8_t> data_;
  std::vector<Cell> cells_;
  std::vector<Record> cell_writes_, byte_writes_;
  std::vector<Reader> readers_; // Index 0 ends a list.
  uint32_t free_readers_ = 0;
  std::vector<std::vector<Record>> engine_reads_; // The newest of each engine, for every 16 bytes.
};

} // namespace sylvite::sim
