// The sizes of thread groups, which all supported GPUs share.
#pragma once

namespace sylvite::ir {

inline constexpr int warp_size = 32;
inline constexpr int warpgroup_size = 128;
/// In a block.
inline constexpr int most_threads = 1024;

} // namespace sylvite::ir
