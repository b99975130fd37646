// Lays out the constant bank of one linked module. It runs after every other pass, on all of the module's pipelines at
// once, and changes no IR: code generation reads a placed table through its slot instead of its address.
#pragma once

#include <map>

#include "gpu/constants/find_tables.h"
#include "sylvite/placement.h"
#include "sylvite/report.h"

namespace sylvite::ir {

/// What code generation needs to know of one table.
struct TablePlace {
  /// Indices into Bank::slots and Bank::counted, or -1.
  int slot = -1, counter = -1;
  /// If not, the kernel's parameter for the table holds its offset in the slot's symbol.
  bool is_at_symbol = false;
  bool is_immutable = false;
};

struct Bank {
  struct Slot {
    std::string name;
    /// For a pooled slot, the size of the pool.
    int64_t bytes = 0;
    int alignment = 1;
    /// Tables whose sizes only the call knows share the end of the bank.
    bool is_pooled = false;
  };
  /// In order of offset.
  std::vector<Slot> slots;
  /// By the pipeline's number and the Array's id.
  std::map<std::pair<size_t, uint64_t>, TablePlace> places;
  bool counts_reads = false;
  std::vector<std::string> counted;

  /// A line for each occupant of known size.
  std::string occupants;
  int64_t bytes = 0;
  std::vector<TableReport> map;
  std::vector<std::string> warnings;
};

/// Constant data of the user's device code.
struct LinkedConstant {
  std::string name, origin;
  int64_t bytes = 0;
  int alignment = 1;
};

struct SourcedRule {
  PlacementRule rule;
  /// Such as `placement.txt:3`.
  std::string source;
};

struct PackRequest {
  std::vector<Table> tables;
  std::vector<LinkedConstant> linked;
  /// Its files have been read into the next two.
  Placement placement;
  std::vector<SourcedRule> rules;
  std::map<std::string, uint64_t> profile;
  /// Then every size must be known, and a Buffer's contents are final.
  bool is_ahead_of_time = false;
};

Bank pack_constants(const PackRequest &request);

} // namespace sylvite::ir
