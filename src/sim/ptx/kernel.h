// A kernel, decoded for the interpreter: calls are inlined, and every operand is an index into a warp's registers.
#pragma once

#include "sim/ptx/syntax.h"

#include <string>
#include <vector>

namespace sylvite::sim {

constexpr int warp_size = 32;
constexpr int warps_per_group = 4;
using Mask = uint32_t; // One bit for each lane of a warp.
constexpr Mask all_lanes = ~Mask{0};

/// Constants and special registers have slots too. A predicate is a Mask, kept in the first lane of its slot.
using Slot = uint32_t;
constexpr Slot sink_slot = 0; // `_`
constexpr Slot true_slot = 1;

// Addresses within a state space have 32 bits. A generic address has the space's window above them.
constexpr uint64_t window_of(Space space) {
  return space > Space::Global ? (0x70 + uint64_t(space)) << 56 : 0;
}
constexpr uint32_t shared_start = 1024;
constexpr uint32_t local_start = 1024;
constexpr uint32_t kernel_parameter_start = 1 << 30; // The parameters of functions, below this, are in local memory.
constexpr int constant_spacing_bits = 17;            // Variable i of the bank starts at (i + 1) << 17.

/// What the lanes that executed an instruction do next.
enum class Step {
  Next,
  Jump, // to the target
  Exit,
  Retry, // the same instruction, when something has changed
  Park,  // at a barrier, which moves them on when it completes
};

struct Warp;
struct Instruction;
using Handler = Step (*)(Warp &, const Instruction &, Mask active);

enum Flag : uint32_t {
  FlushDenormals = 1 << 0,
  Saturate = 1 << 1,
  Relu = 1 << 2,
  NegatedPredicate = 1 << 3, // The predicate among the sources is written `!p`.
  Strong = 1 << 4,           // An access that is atomic, volatile or relaxed, and so may meet others of its kind.
  Acquire = 1 << 5,
  Release = 1 << 6,
  Aligned = 1 << 7,
  Transposed = 1 << 8,
  CopiesRegister = 1 << 9,
  Wgmma = 1 << 10,
  Collective = 1 << 11,       // Lanes may wait at it for others.
  WholeBlock = 1 << 12,       // A barrier that gives no thread count.
  FirstPrivateFlag = 1 << 16, // Each family of instructions gives its own meaning to those from here on.
};

struct Address {
  Slot base = sink_slot;
  int32_t offset = 0;
  bool operator==(const Address &) const = default;
};

struct Instruction {
  Handler run = nullptr;
  std::vector<Slot> operands; // Results, then sources.
  Slot guard = true_slot;
  Mask guard_flip = 0;
  uint32_t flags = 0;
  uint32_t variant = 0; // A comparison, an operation, a size: the handler knows.
  uint16_t result_count = 0;
  bool starts_block = false;
  Space space = Space::Generic;
  Rounding rounding = Rounding::Nearest;
  Type type, source_type, second_source_type;
  std::array<Address, 3> addresses;
  uint32_t target = 0; // Of a branch.
  uint32_t rank = 0;   // Diverged lanes with the lowest rank run first, so that they catch up with the others.
  uint32_t site = 0;   // Indexes the access counts. Only instructions with an address have one of their own.
  int line = 0;
  const Unit *unit = nullptr;

  bool has(uint32_t flag) const { return (flags & flag) != 0; }
  void set_if(bool condition, uint32_t flag) { flags |= condition ? flag : 0; }
  std::string location() const { return unit->location(line); }
};

struct NamedRange {
  std::string name;
  uint32_t start = 0;
  uint32_t size = 0;
};

struct Kernel {
  std::string name;
  const Unit *unit = nullptr;
  const Function *function = nullptr;
  std::vector<Instruction> code;

  uint32_t slot_count = 2;
  uint32_t site_count = 1;
  std::vector<std::pair<Slot, uint64_t>> constants;
  std::vector<std::pair<Slot, int>> special_registers;

  std::vector<NamedRange> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t static_shared_bytes = 0; // Dynamic shared memory follows at once.
  std::vector<NamedRange> shared_buffers;
  bool has_memory_fence = false;
  bool has_bulk_loads = false;
};

/// Sets `rank` and `starts_block`.
void rank_instructions(std::vector<Instruction> &code, const std::vector<bool> &is_branch);

} // namespace sylvite::sim
