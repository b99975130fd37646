// What loads, stores and atomics have in common.
#pragma once

#include "sim/exec/memory_access.h"
#include "sim/ops/decoder.h"

namespace sylvite::sim {

/// Takes the modifiers that only steer caches. Returns whether a cache policy follows the other operands.
bool take_cache_hints(Decoder &decoder);
/// Takes .v2, .v4 or .v8, and returns the number of elements.
uint32_t take_vector_width(Decoder &decoder);

/// Passes on what one thread has seen to another through the location of a strong access, if the instruction has
/// acquire or release semantics. In a kernel with a memory fence they all count as having both.
void synchronize_through(Warp &warp, int lane, const Instruction &instruction, const uint8_t *location, Access access);

} // namespace sylvite::sim
