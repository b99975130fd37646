// TMA and wgmma reach shared memory by another path than threads do, and a barrier alone does not order the two. A
// thread that wrote what they will touch must fence first: after its stores, or after the wait for its copies. Both
// places are before the barrier that publishes the data, so this runs once the waits are in.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void insert_proxy_fences(Module &module);

} // namespace sylvite::ir
