// Gathering the lanes of a warp for an instruction that they execute together.
#pragma once

#include "sim/exec/block.h"
#include "sim/ops/decoder.h"

namespace sylvite::sim {

/// Takes `.sync.aligned`.
void require_aligned(Decoder &decoder);
/// Whether all 32 lanes are here. Fails if some can never come.
bool has_whole_warp(const Warp &warp, Mask active);
/// The lanes that a member mask names, for one of them.
Mask members_of(const Warp &warp, int lane, const Lanes &member_masks);

} // namespace sylvite::sim
