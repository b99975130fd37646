// The GPU that is simulated, and its limits.
#pragma once

#include <cstdint>

namespace sylvite::sim {

struct Device {
  int capability; // 90 for compute capability 9.0
  const char *name;
  int multiprocessors;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  uint32_t shared_bytes_per_multiprocessor;
  uint32_t shared_bytes_opt_in;

  static constexpr uint32_t shared_bytes_default = 48 * 1024;
  static constexpr uint32_t constant_bytes = 64 * 1024;
  static constexpr uint32_t local_bytes = 512 * 1024;
  static constexpr uint32_t registers_per_block = 64 * 1024;
  static constexpr uint32_t threads_per_block = 1024;
  static constexpr uint32_t block_limits[3] = {1024, 1024, 64};
  static constexpr uint32_t grid_limits[3] = {0x7fffffff, 65535, 65535};
  static constexpr uint64_t memory_bytes = uint64_t{8} << 30; // Less than a real card's: the host has to hold it.
};

/// An H100, or the generation that SYLVITE_SIM_CAPABILITY names.
Device device_from_environment();

} // namespace sylvite::sim
