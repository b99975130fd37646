// Spells out how the threads of a persistent block learn its next tile. One thread asks the counter, and leaves the
// answer in a mailbox in shared memory. If the block has a producer, that is the one, so that it goes on loading ahead.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// Replaces the ClaimTile marks of a kernel whose roles have been split. `producer_threads` is 0 if it has only one.
Launch bind_claims(const Launch &launch, int producer_threads, Symbols &symbols);

} // namespace sylvite::ir
