// ptxas takes more than linear time over a very long stretch of code with no branch: over a minute for 100,000
// instructions, and a fraction of that once the stretch is cut into pieces.
#pragma once

#include <string>

namespace sylvite::ir {

/// The PTX with a branch that is never taken at intervals in each such stretch. Ordinary kernels have none.
std::string split_long_runs(const std::string &ptx);

} // namespace sylvite::ir
