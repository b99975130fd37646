// What the simulator keeps in the 128 opaque bytes of a CUtensorMap, and the swizzle that TMA shares with wgmma.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

namespace sylvite::sim {

struct TensorMap {
  static constexpr uint64_t signature_value = 0x70616d726f736e74;
  static constexpr uint32_t max_rank = 5;

  uint64_t address = 0;
  uint64_t signature = signature_value;
  std::array<uint64_t, max_rank> strides{}; // In bytes.
  std::array<uint32_t, max_rank> last_index{};
  std::array<uint16_t, max_rank> box{}; // The number of elements moved, after steps.
  std::array<uint8_t, max_rank> steps{};
  uint8_t rank = 0;
  uint8_t swizzle_bytes = 0; // 0, 32, 64 or 128
  bool fills_with_nan = false;
  bool rounds_to_tf32 = false;
};
static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

/// Permutes the 16-byte pieces of a span by the number of their 128-byte line.
constexpr uint32_t swizzled(uint32_t address, uint32_t span) {
  return span == 0 ? address : address ^ (address >> 3 & (span - 16));
}

} // namespace sylvite::sim
