// Access counts by kernel and buffer, and their table.
#pragma once

#include "sylvite/sim.h"

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace sylvite::sim {

using Counters = std::array<uint64_t, SYLVITE_SIM_BULK_COPY_BYTES + 1>;

class Counts {
public:
  /// An empty buffer name stands for the kernel as a whole.
  void add(const std::string &kernel, const std::string &buffer, const Counters &counters);
  uint64_t sum(const char *kernel_pattern, const char *buffer_pattern, sylvite_sim_counter counter) const;
  std::string table() const;
  void reset() { kernels_.clear(); }

private:
  std::map<std::string, std::map<std::string, Counters>> kernels_;
};

} // namespace sylvite::sim
