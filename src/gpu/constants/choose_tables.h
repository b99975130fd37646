// The strategies of automatic placement.
#pragma once

#include "sylvite/placement.h"

namespace sylvite::ir {

/// The candidates to try, in order, in a bank that is full up to `used_bytes`.
std::vector<size_t> choose_tables(const Placement &placement, const std::vector<TableCandidate> &candidates,
                                  int64_t used_bytes);

inline int64_t aligned_up(int64_t offset, int alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

} // namespace sylvite::ir
