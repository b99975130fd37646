// The `prefetch` directive: loops that ask for one address in each cache line that a later iteration will touch.
#pragma once

#include "lower/nest/nest.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// The body of the loop at `position`, after the prefetches that the stage asks for there. `storage` is that of each
/// Function just outside the body.
Stmt with_prefetches(Program &program, const CallGraph &graph, const Nest &nest, size_t position, const Stmt &body,
                     const std::vector<Storage> &storage, Analyzer &analyzer);

} // namespace sylvite::ir
