// One launch of a kernel: its shape and arguments, its checks against the device's limits, and running it.
#pragma once

#include "sim/counts.h"
#include "sim/ptx/module.h"

namespace sylvite::sim {

using Dim3 = std::array<uint32_t, 3>;

struct Launch {
  const Device *device = nullptr;
  const Module *module = nullptr;
  const Kernel *kernel = nullptr;
  Dim3 grid{}, block{};
  uint32_t dynamic_shared_bytes = 0;
  std::vector<uint8_t> parameters;

  int thread_count() const { return static_cast<int>(block[0] * block[1] * block[2]); }
  uint32_t shared_bytes() const { return kernel->static_shared_bytes + dynamic_shared_bytes; }
  Dim3 thread_index(uint32_t thread) const {
    return {thread % block[0], thread / block[0] % block[1], thread / block[0] / block[1]};
  }

  // Names for messages and counts. The last two are empty where the module gives none.
  std::string thread_name(uint32_t thread) const;
  std::string buffer_name(const Allocation &allocation) const;
  /// Lifetimes are unknown, so buffers that share these bytes are all named: "a/b".
  std::string shared_name(uint32_t first, uint32_t last) const;
};

std::string to_text(const Dim3 &index);
uint32_t max_threads_per_block(const Kernel &kernel);
void check_limits(const Launch &launch, uint32_t allowed_dynamic_shared_bytes);
void run(const Launch &launch, const DeviceMemory &memory, Counts &counts);

} // namespace sylvite::sim
