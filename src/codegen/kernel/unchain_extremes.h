// From sm_90 on, ptxas and the driver fuse min(min(a, -b), c) into one instruction and lose the negation, and the same
// for max (seen with CUDA 13.0). They see through a comparison and a selection, but not through a byte
// permutation.
#pragma once

#include <string>

namespace sylvite::ir {

/// Puts a permutation that changes nothing after each integer min or max that feeds another of its kind, unless ptxas
/// could find no negation in its operands.
std::string unchain_extremes(const std::string &ptx);

} // namespace sylvite::ir
