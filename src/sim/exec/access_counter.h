// Counts sectors, bank conflicts and the rest during one launch, and gives them their buffers' names at its end.
#pragma once

#include "sim/exec/lanes.h"
#include "sim/exec/launch.h"

#include <unordered_map>

namespace sylvite::sim {

class AccessCounter {
public:
  explicit AccessCounter(const Launch &launch) : launch_(launch), shared_sites_(launch.kernel->site_count) {}

  Counters &of_kernel() { return kernel_; }
  Counters &of_local_memory() { return local_; }
  Counters &of(const Allocation &allocation) { return allocations_[&allocation]; }
  Counters &of_shared(const Instruction &instruction) { return shared_sites_[instruction.site].counters; }

  void count_global(const Allocation &allocation, const Lanes &addresses, Mask lanes, bool is_store);
  void count_shared(const Instruction &instruction, const Lanes &addresses, Mask lanes, uint32_t size, bool is_store);

  void add_to(Counts &counts);

private:
  /// Buffers may overlap, so the whole range that an instruction touches decides which one it belongs to.
  struct SharedSite {
    Counters counters{};
    uint32_t first = UINT32_MAX, last = 0;
  };

  const Launch &launch_;
  Counters kernel_{}, local_{};
  std::unordered_map<const Allocation *, Counters> allocations_;
  std::vector<SharedSite> shared_sites_;
};

} // namespace sylvite::sim
