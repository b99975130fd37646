// The order in which the Funcs of one place in the loop nest are computed.
#pragma once

#include "lower/nest/regions.h"

namespace sylvite::ir {

/// Producers come before their consumers. Asynchronous copies start first, so that all are in flight together, and in
/// the order of their first readers: they complete in order, so a wait for one is a wait for all before it.
std::vector<int> order_of_computing(const Program &program, const CallGraph &graph, const Regions &regions,
                                    Callback<bool(int)> is_computed_here);

} // namespace sylvite::ir
