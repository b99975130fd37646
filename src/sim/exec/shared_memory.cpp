#include "sim/exec/shared_memory.h"

#include "sim/error.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

constexpr Time never = UINT32_MAX;
constexpr uint32_t cell_bytes = 4, cells_per_granule = 4;

bool is_engine_read(Access access) {
  return access == Access::BulkRead || access == Access::WgmmaRead;
}
bool is_read(Access access) {
  return !is_store(access) || is_engine_read(access);
}

} // namespace

SharedMemory::SharedMemory(const Launch &launch, const Ordering &ordering)
    : launch_(launch), ordering_(ordering), keeps_reads_(launch.kernel->has_bulk_loads),
      data_(shared_start + launch.shared_bytes()), cells_(data_.size() / cell_bytes + 1), cell_writes_(cells_.size()) {}

void SharedMemory::reset() {
  fill_with_poison(data_.data(), data_.size());
  std::fill(cells_.begin(), cells_.end(), Cell{});
  for (std::vector<Record> &reads : engine_reads_) {
    reads.clear();
  }
  readers_.resize(1);
  free_readers_ = 0;
}

void SharedMemory::forget_reads() {
  if (!keeps_reads_) {
    readers_.resize(1);
    free_readers_ = 0;
  }
}

std::string SharedMemory::describe(uint32_t address) const {
  const std::string name = launch_.shared_name(address, address);
  return text("shared offset ", static_cast<int32_t>(address - shared_start),
              name.empty() ? "" : text(" (", quote(name), ")"));
}

std::string SharedMemory::describe_current(int thread, uint32_t address, const Record &current) const {
  return text(launch_.thread_name(thread), " ", present_tense(current.access), " ", describe(address));
}

void SharedMemory::report_conflict(int thread, uint32_t address, const Record &current, const Record &earlier) const {
  const std::string now = describe_current(thread, address, current);
  const std::string where = earlier.instruction->location();
  const std::string verb = is_read(current.access) ? "read" : "write";
  auto report = [&](const std::string &message) { fail(CUDA_ERROR_LAUNCH_FAILED, message); };
  if (earlier.access == Access::Copy) {
    report(text(verb, " of an async copy that was not awaited: ", now, ", while the copy that ",
                launch_.thread_name(earlier.agent), " started at ", where, " is still in flight"));
  }
  if (earlier.access == Access::WgmmaRead || earlier.access == Access::BulkRead) {
    const bool by_wgmma = earlier.access == Access::WgmmaRead;
    report(text("shared memory is overwritten while ", by_wgmma ? "wgmma" : "a TMA store", " still reads it: ", now,
                ", but is not ordered after a ", by_wgmma ? "wgmma" : "cp.async.bulk", ".wait_group that covers ",
                where));
  }
  if (ordering_.is_engine(earlier.agent)) {
    report(text(verb, " of an async copy that was not awaited: ", now,
                ", but has not waited for the mbarrier phase that completes the copy at ", where));
  }
  const char *did = earlier.access == Access::LandedCopy ? "copied to" : is_read(earlier.access) ? "read" : "wrote";
  fail(CUDA_ERROR_LAUNCH_FAILED, "shared-memory race (", verb, " after ", is_read(earlier.access) ? "read" : "write",
       "): ", now, ", which ", launch_.thread_name(earlier.agent), " ", did, " at ", where, ", with no barrier ",
       earlier.access == Access::LandedCopy ? "after its wait" : "between them");
}

void SharedMemory::check_written(int thread, uint32_t index, Bytes bytes, const Record &current) const {
  const Bytes missing = bytes & ~cells_[index].written;
  // A narrow atomic is a loop over the whole word around it, so a strong access may include unwritten bytes.
  const bool is_strong = current.access == Access::StrongRead || current.access == Access::Update;
  if (missing != 0 && (!is_strong || missing == bytes)) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "read of unwritten shared memory: ",
         describe_current(thread, index * cell_bytes + std::countr_zero(missing), current),
         ", which nothing has written before a barrier");
  }
}

void SharedMemory::check_fenced(int thread, uint32_t address, const Record &current, const Record &earlier) const {
  const bool changes_proxy = is_engine_read(current.access) || current.access == Access::BulkWrite;
  if (changes_proxy && !ordering_.sees_fenced(thread, earlier.agent, earlier.time)) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "missing proxy fence: ", describe_current(thread, address, current), ", which ",
         launch_.thread_name(earlier.agent), is_read(earlier.access) ? " read at " : " wrote at ",
         earlier.instruction->location(), ", with no fence.proxy.async between them");
  }
}

void SharedMemory::check_writes(int thread, uint32_t index, Bytes bytes, const Record &current) const {
  const Cell &cell = cells_[index];
  for (const int byte : LanesOf(bytes & cell.written)) {
    const uint32_t address = index * cell_bytes + byte;
    const Record &write = cell.is_split ? byte_writes_[address] : cell_writes_[index];
    if (write.instruction && (write.access == Access::Copy || !ordering_.sees(thread, write.agent, write.time))) {
      report_conflict(thread, address, current, write);
    }
    if (write.instruction && !ordering_.is_engine(write.agent)) {
      check_fenced(thread, address, current, write);
    }
    if (!cell.is_split) {
      return;
    }
  }
}

void SharedMemory::check_readers(int thread, uint32_t index, Bytes bytes, const Record &current, uint8_t kinds) const {
  const Cell &cell = cells_[index];
  if (!has_readers(cell) || (cell.reader_kinds & kinds) == 0) {
    return;
  }
  for (uint32_t at = cell.readers; at != 0; at = readers_[at].next) {
    const Reader &reader = readers_[at];
    const Bytes overlap = reader.bytes & bytes;
    if (overlap == 0 || (kind_bit(reader.access) & kinds) == 0) {
      continue;
    }
    for (const int lane : LanesOf(reader.lanes)) {
      const Agent agent = reader.warp * warp_size + lane;
      const Record earlier{reader.instruction, reader.time, agent, reader.access};
      const uint32_t address = index * cell_bytes + std::countr_zero(overlap);
      if (!ordering_.sees(thread, agent, reader.time)) {
        report_conflict(thread, address, current, earlier);
      }
      check_fenced(thread, address, current, earlier);
    }
  }
}

void SharedMemory::check_engine_reads(int thread, uint32_t index, const Record &current) const {
  if (engine_reads_.empty()) {
    return;
  }
  for (const Record &read : engine_reads_[index / cells_per_granule]) {
    if (!ordering_.sees(thread, read.agent, read.time)) {
      report_conflict(thread, index * cell_bytes, current, read);
    }
  }
}

template <class Predicate>
void SharedMemory::remove_readers(Cell &cell, const Predicate &should_remove) {
  cell.reader_kinds = 0;
  for (uint32_t *link = &cell.readers; *link != 0;) {
    const uint32_t at = *link;
    Reader &reader = readers_[at];
    if (should_remove(reader)) {
      *link = reader.next;
      reader.next = free_readers_;
      free_readers_ = at;
    } else {
      cell.reader_kinds |= kind_bit(reader.access);
      link = &reader.next;
    }
  }
}

/// Whoever is ordered after a thread's later access is ordered after its earlier one of the same kind.
void SharedMemory::drop_superseded_readers(Cell &cell) {
  constexpr int kinds = static_cast<int>(Access::Update) + 1;
  Mask later[Device::threads_per_block / warp_size][kinds][all_bytes + 1] = {};
  remove_readers(cell, [&](Reader &reader) {
    Mask &seen = later[reader.warp][static_cast<int>(reader.access)][reader.bytes];
    reader.lanes &= ~seen;
    seen |= reader.lanes;
    return reader.lanes == 0;
  });
}

inline void SharedMemory::add_reader(Cell &cell, const Reader &reader) {
  if (!has_readers(cell)) {
    cell.readers = cell.reader_kinds = cell.readers_added = 0;
  }
  Reader &newest = readers_[cell.readers];
  if (newest.instruction == reader.instruction && newest.warp == reader.warp && newest.time == reader.time &&
      newest.bytes == reader.bytes) {
    newest.lanes |= reader.lanes;
    return;
  }
  uint32_t at = free_readers_;
  if (at != 0) {
    free_readers_ = readers_[at].next;
    readers_[at] = reader;
  } else {
    at = static_cast<uint32_t>(readers_.size());
    readers_.push_back(reader);
  }
  readers_[at].next = cell.readers;
  cell.readers = at;
  cell.read_time = reader.time;
  cell.reader_kinds |= kind_bit(reader.access);
  if (++cell.readers_added == 0) {
    drop_superseded_readers(cell);
  }
}

inline void SharedMemory::read_cell(Threads threads, uint32_t index, Bytes bytes, Access access,
                                    const Instruction &instruction) {
  Cell &cell = cells_[index];
  const bool is_plainly_safe = !is_store(access) && (cell.written & bytes) == bytes &&
                               cell.write_time <= ordering_.settled() &&
                               (!has_readers(cell) || (cell.reader_kinds & strong_stores) == 0);
  if (!is_plainly_safe) {
    const Record current{&instruction, ordering_.now(), 0, access};
    const uint8_t rivals = is_store(access) ? kind_bit(Access::Read) : access == Access::Read ? strong_stores : 0;
    for (const int lane : LanesOf(threads.lanes)) {
      check_writes(threads.at(lane), index, bytes, current);
      check_readers(threads.at(lane), index, bytes, current, rivals);
      if (is_store(access)) {
        check_engine_reads(threads.at(lane), index, current);
      }
    }
    if (access != Access::StrongWrite) {
      check_written(threads.first(), index, bytes, current);
    } else if ((bytes & ~cell.written) != 0) {
      store_write(index, bytes & ~cell.written, {});
    }
  }
  add_reader(cell,
             {&instruction, 0, ordering_.now(), threads.lanes, static_cast<uint8_t>(threads.warp), bytes, access});
}

void SharedMemory::store_write(uint32_t index, Bytes bytes, const Record &write) {
  Cell &cell = cells_[index];
  const Time time = write.access == Access::Copy || ordering_.is_engine(write.agent) ? never : write.time;
  if (bytes == all_bytes) {
    cell_writes_[index] = write;
    cell.write_time = time;
  } else {
    byte_writes_.resize(cells_.size() * cell_bytes);
    Record *writes = &byte_writes_[index * cell_bytes];
    if (!cell.is_split) {
      std::fill_n(writes, cell_bytes, cell_writes_[index]);
    }
    for (const int byte : LanesOf(bytes)) {
      writes[byte] = write;
    }
    cell.write_time = std::max(cell.write_time, time);
  }
  cell.is_split = bytes != all_bytes;
  cell.written |= bytes;
}

void SharedMemory::write_cell(int thread, uint32_t index, Bytes bytes, const Record &write) {
  Cell &cell = cells_[index];
  check_engine_reads(thread, index, write);
  if (cell.write_time > ordering_.settled() || write.access == Access::BulkWrite) {
    check_writes(thread, index, bytes, write);
  }
  if (has_readers(cell)) {
    check_readers(thread, index, bytes, write, all_kinds);
    remove_readers(cell, [&](Reader &reader) { return (reader.bytes &= ~bytes) == 0; });
  }
  store_write(index, bytes, write);
}

void SharedMemory::access(Threads threads, const Lanes &addresses, uint32_t size, Access access,
                          const Instruction &instruction) {
  const uint32_t cell_count = (size + cell_bytes - 1) / cell_bytes;
  const uint32_t low_bytes = (1U << std::min(size, cell_bytes)) - 1;
  const bool is_exclusive = access == Access::Write || access == Access::Copy;
  for (Mask rest = threads.lanes; rest != 0;) {
    const int lane = first_lane(rest);
    const auto address = static_cast<uint32_t>(addresses[lane]);
    const auto bytes = static_cast<Bytes>(low_bytes << address % cell_bytes);
    // Neighbours that read one address are recorded together.
    const Mask before = rest;
    do {
      rest &= rest - 1;
    } while (!is_exclusive && rest != 0 && addresses[first_lane(rest)] == address);
    for (uint32_t index = address / cell_bytes; index < address / cell_bytes + cell_count; index++) {
      if (is_exclusive) {
        const int thread = threads.at(lane);
        write_cell(thread, index, bytes, {&instruction, ordering_.now(), static_cast<Agent>(thread), access});
      } else {
        read_cell({threads.warp, before & ~rest}, index, bytes, access, instruction);
      }
    }
  }
}

void SharedMemory::land(uint32_t address, uint32_t size, const Record &landing) {
  for (uint32_t index = address / cell_bytes; index < (address + size) / cell_bytes; index++) {
    store_write(index, all_bytes, landing);
  }
}

void SharedMemory::engine_write(int thread, uint32_t address, const Record &write) {
  for (uint32_t i = 0; i < cells_per_granule; i++) {
    write_cell(thread, address / cell_bytes + i, all_bytes, write);
  }
}

void SharedMemory::engine_read(int thread, uint32_t address, const Record &read) {
  for (uint32_t index = address / cell_bytes; index < address / cell_bytes + cells_per_granule; index++) {
    check_writes(thread, index, all_bytes, read);
    check_readers(thread, index, all_bytes, read, strong_stores);
    check_written(thread, index, all_bytes, read);
  }
  engine_reads_.resize(cells_.size() / cells_per_granule + 1);
  std::vector<Record> &reads = engine_reads_[address / cell_bytes / cells_per_granule];
  const auto same_engine = std::find_if(reads.begin(), reads.end(), [&](auto &old) { return old.agent == read.agent; });
  if (same_engine == reads.end()) {
    reads.push_back(read);
  } else if (read.time > same_engine->time) {
    *same_engine = read;
  }
}

} // namespace sylvite::sim
