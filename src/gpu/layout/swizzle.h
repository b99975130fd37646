// Swizzled shared memory, as Layout::swizzle_bytes describes it.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

/// A swizzle repeats after this many rows.
inline constexpr int swizzle_rows = 8;

/// An Array of constant shape as one matrix. Its rows run along the dense dimension, and all the others number them.
struct Plane {
  size_t dense;
  int width, height;
};

std::optional<Plane> plane_of(const Layout &layout);

/// The number of the row that holds an element.
Expr row_in(const Plane &plane, const Layout &layout, const Expr &access);

/// The widest swizzle whose panels tile a run of this many bytes; 0 if there is none.
int widest_swizzle(int64_t bytes);

/// Gives a layout that has a Plane this swizzle, or none for 0.
void swizzle(Layout &layout, int bytes);

/// Rewrites each access to a swizzled Array to the place where its element really is. It runs after every pass that
/// reasons about coordinates, and before unrolling, which turns most of the arithmetic into constants.
void apply_swizzles(Module &module);

} // namespace sylvite::ir
