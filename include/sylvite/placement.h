// Which tables go into the GPU's constant bank. A table is a buffer or a Func that a kernel reads and does not write.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sylvite/schedule.h"

namespace sylvite {

/// The size of one linked module's constant bank.
inline constexpr int64_t constant_bank_bytes = 65536;

/// How to fill the room that explicit requests leave. What does not fit stays in global memory.
enum class PlacementStrategy {
  /// Only explicit requests go into the bank.
  Explicit,
  /// Inputs in the order in which the definitions mention them, then Funcs.
  FirstCome,
  LargestFirst,
  SmallestFirst,
  /// The set with the most reads in `Placement::profile`.
  ProfileGuided,
  /// Whatever `Placement::choose` returns.
  Custom,
};

/// A table that automatic placement may put into the bank.
struct TableCandidate {
  std::string name, pipeline;
  int64_t bytes = 0;
  int alignment = 1;
  /// From `Placement::profile`, or 0.
  uint64_t reads = 0;
};

/// Forces tables into Constant or Global, whatever their `store_in` says.
struct PlacementRule {
  /// A name or a shell glob, matched against `table` and against `pipeline/table`.
  std::string pattern;
  MemoryType memory = MemoryType::Constant;
};

struct Placement {
  PlacementStrategy strategy = PlacementStrategy::Explicit;
  /// The path of a file that `write_profile` wrote.
  std::string profile = {};
  /// Returns indices of candidates, the most wanted first. Each is placed if it still fits.
  std::function<std::vector<size_t>(const std::vector<TableCandidate> &candidates, int64_t free_bytes)> choose = {};

  /// The last rule that matches a table wins: these, then those of `files`, then those of $SYLVITE_PLACEMENT.
  std::vector<PlacementRule> rules = {};
  std::vector<std::string> files = {};

  /// Makes the kernels count their reads of each table, for `write_profile`. That slows them.
  bool count_reads = false;
};

} // namespace sylvite
