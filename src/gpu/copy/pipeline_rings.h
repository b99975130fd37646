// Builds the software pipeline for each `ring_buffer` in a kernel. A ring of n slots is filled n-1 steps ahead of its
// readers, from a prologue on, and runs on across all the loops inside its Allocate. The fill goes right after the
// barrier before its first reader, so that this one barrier both publishes a slot and frees the last one.
// A Func that needs the results of its own step cannot run ahead, and only takes the slots in turn. So does one that
// TMA stores read, so that threads may fill the next slot while TMA is still storing the last. So does an `async()`
// one, whose producer runs ahead by itself.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

/// Runs after thread fusion and before shared packing. It leaves RingSlots and RingSteps for the hazard analysis.
void pipeline_rings(Module &module);

/// Replaces those by arithmetic, once the waits and barriers are settled.
void resolve_ring_slots(Module &module);

} // namespace sylvite::ir
