// From an instruction's address to the bytes behind it, with the checks and counts of each state space.
#pragma once

#include "sim/exec/block.h"

namespace sylvite::sim {

using Pointers = std::array<uint8_t *, warp_size>;

struct Request {
  const Instruction &instruction;
  Space space;
  Access access;
  uint32_t size;
  uint32_t alignment = size;
  const uint8_t *stored = nullptr; // These two as in GlobalAccess.
  bool is_noncoherent = false;
};

inline Value address_of(const Warp &warp, int lane, const Address &address) {
  return warp.registers[address.base][lane] + address.offset;
}
Lanes addresses_of(const Warp &warp, const Address &address);
Space space_of(Value generic_address);

/// Checks and counts one access by each of the lanes, and says where its bytes are.
void locate(Warp &warp, Mask lanes, Lanes addresses, const Request &request, Pointers &pointers);

// These check bounds and alignment only.
void check_shared(const Warp &warp, int lane, Value address, uint64_t size, uint32_t alignment);
uint32_t shared_address(const Warp &warp, int lane, const Instruction &instruction, size_t address_index, uint64_t size,
                        uint32_t alignment);
const Allocation &check_global(const Warp &warp, int lane, Value address, uint64_t size, uint32_t alignment);

} // namespace sylvite::sim
