// The state of one warp, and the interpreter that runs it until all its lanes wait or have exited.
#pragma once

#include "sim/exec/lanes.h"
#include "sim/exec/ordering.h"

#include <vector>

namespace sylvite::sim {

struct Block;

/// Lanes that are at the same instruction.
struct Path {
  enum State { Ready, Yielded, Waiting, Parked };

  uint32_t pc;
  Mask lanes;
  State state = Ready;
  uint64_t waiting_since = 0; // The block's event count.
};

/// A cp.async that has not landed.
struct AsyncCopy {
  const Instruction *instruction;
  uint32_t group;
  uint32_t address;
  uint32_t size;
  std::array<uint8_t, 16> data;
};

/// A piece of a TMA store that has not landed.
struct BulkStore {
  uint32_t group;
  uint8_t *to;
  std::array<uint8_t, 16> data;
};

struct ThreadCopies {
  void land_stores(uint32_t last_group);

  std::vector<AsyncCopy> copies;
  uint32_t groups = 0;

  std::vector<BulkStore> stores;
  uint32_t bulk_groups = 0;
  Agent bulk_engine = 0, landing_engine = 0; // Its reads of shared memory, and its writes to global memory.
  uint32_t last_store_group = 0;             // Groups count from 1.
  uint32_t bulk_groups_read = 0;
  const Instruction *last_store = nullptr;
};

/// The warp's wgmma operations are numbered from 1, and complete in order.
struct WgmmaQueue {
  struct Use {
    uint32_t written_until = 0, read_until = 0;
    const Instruction *instruction = nullptr;
  };

  bool is_fenced = false;
  uint32_t issued = 0, completed = 0;
  std::vector<uint32_t> group_ends;
  std::vector<Use> registers;
};

struct Warp {
  Warp(Block &owner, int position);
  /// Prepares for the block's next turn.
  void reset();
  /// Returns whether any lane moved.
  bool run();

  int thread(int lane) const { return index * warp_size + lane; }
  Threads threads(Mask lanes) const { return {index, lanes}; }
  std::string thread_name(int lane) const;

  Lanes &operand(const Instruction &instruction, size_t position) { return registers[instruction.operands[position]]; }
  Mask predicate(Slot slot) const { return static_cast<Mask>(registers[slot][0]); }
  Mask source_predicate(const Instruction &instruction, size_t position) const {
    return predicate(instruction.operands[position]) ^ (instruction.has(NegatedPredicate) ? all_lanes : 0);
  }
  void set_predicate(Slot slot, Mask lanes, Mask values) {
    registers[slot][0] = (predicate(slot) & ~lanes) | (values & lanes);
  }

  /// Notes a read that may be part of a spin loop, so that the lanes give way to others before long.
  void poll(uint32_t weight = 1);

  Block &block;
  int index;
  Mask existing; // The last warp of a block may be partial.
  Mask live = 0;
  Mask released = 0; // Parked lanes whose barrier has completed.
  Mask carry = 0;
  std::vector<Path> paths;
  std::vector<Lanes> registers;
  std::vector<uint8_t> local_memory;

  Mask at_warp_barrier = 0;
  std::array<Mask, warp_size> warp_barrier_members{};
  std::vector<ThreadCopies> copies; // One for each lane, once any copies.
  WgmmaQueue wgmma;
  uint32_t register_limit = 0; // Set by setmaxnreg.

private:
  void wake_paths();
  void add_path(const Path &path);
  bool run_path(Path path);
  void check_registers_in_flight(const Instruction &instruction, Mask active);

  uint32_t polls_ = 0;
};

} // namespace sylvite::sim
