// Swizzled shared memory, as Layout::swizzle_bytes describes it.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

/// A swizzle repeats after this many rows.
inline constexpr int swizzle_rows = 8;

/// The two innermost dimensions in memory, of constant extents.
struct Plane {
  size_t dense, rows;
  int width, height;
};

std::optional<Plane> innermost_plane(const Layout &layout);

/// The widest swizzle whose panels tile a run of this many bytes; 0 if there is none.
int widest_swizzle(int64_t bytes);

/// Rewrites each access to a swizzled Array to the place where its element really is. It runs after every pass that
/// reasons about coordinates, and before unrolling, which turns most of the arithmetic into constants.
void apply_swizzles(Module &module);

} // namespace sylvite::ir
