// What a compile made: the cost of each kernel, the map of the constant bank, and where the time went.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sylvite/schedule.h"

namespace sylvite {

/// An empty figure is not known: it depends on the call, or there was neither a GPU nor ptxas to ask.
struct KernelReport {
  struct Storage {
    std::string func;
    std::optional<int64_t> bytes;
  };

  /// A kernel's reads, or its writes, of one array in global memory.
  struct Access {
    std::string array;
    bool writes = false;
    /// The most that one instruction of a thread moves, and why that is not 16.
    int bytes = 0;
    std::string reason;
  };

  /// Its name in the PTX, and the stage that owns its block loops.
  std::string name, stage;
  /// The extents along x, y and z, as expressions.
  std::array<std::string, 3> grid, block;
  /// Of a block.
  std::optional<int64_t> threads, shared_bytes;
  /// Funcs whose lifetimes do not overlap share bytes, so these may add up to more than `shared_bytes`.
  std::vector<Storage> shared_storage;
  /// Of a thread.
  std::vector<Storage> register_storage;
  /// Without those of asynchronous copies.
  std::vector<Access> accesses;
  /// In the code, however often each runs.
  int barriers = 0;
  /// The most registers that a thread may have, given the block's size and the schedule.
  int register_limit = 0;

  /// Of a thread. The spilled bytes are part of the local ones.
  std::optional<int64_t> registers, local_bytes, spill_bytes;
  /// How many blocks fit on a multiprocessor, and the share of its warps that they fill.
  std::optional<int64_t> blocks_per_sm;
  std::optional<double> occupancy;
};

/// A table, or a constant of linked code.
struct TableReport {
  /// For linked code, `pipeline` is empty.
  std::string name, pipeline;
  /// Constant or Global.
  MemoryType memory = MemoryType::Global;
  std::optional<int64_t> offset, bytes;
  std::string reason;
};

struct PassReport {
  std::string name;
  double seconds = 0;
};

struct Report {
  std::string name, target;
  /// Where the register figures come from: "driver", "ptxas", or nowhere.
  std::string measured_by;
  std::vector<KernelReport> kernels;
  /// Those in the bank by offset, then the others.
  std::vector<TableReport> tables;
  /// Padding included.
  int64_t constant_bytes = 0;
  std::vector<PassReport> passes;
  std::vector<std::string> warnings;

  std::string to_text() const;
  std::string to_json() const;
};

} // namespace sylvite
