// Explains a compute or store level that cannot work, and lists those that would.
#pragma once

#include "lower/nest/call_graph.h"

namespace sylvite::ir {

/// As the schedule would say it: `the root` or `g.x`.
std::string describe(const Program &program, const Level &level);

/// `reader` needs `function` at a place where it has not been computed.
[[noreturn]] void refuse_compute_level(const Program &program, const CallGraph &graph, int function,
                                       const std::string &reader);

} // namespace sylvite::ir
