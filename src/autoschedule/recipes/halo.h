// A convolution on the tensor cores can load a patch of pixels once, with its border, for all of its taps.
#pragma once

#include "autoschedule/analysis/products.h"
#include "autoschedule/recipes/draft.h"
#include "autoschedule/recipes/tile_model.h"

namespace sylvite::ir {

struct Halo {
  /// Of the ring of patches.
  static constexpr int slots = 2;

  /// How many the ring of weights can have, beside patches with these sides.
  int slots_of_weights(const Product &product, ExprMap<int> patch, const MatmulTiling &tiling) const;

  /// The RVars besides k, innermost first.
  std::vector<Expr> taps;
  /// How many of those are unrolled within one slot of weights.
  int unrolled = 0;
};

/// Empty if the product is no such convolution, or does better with a tile for each tap.
std::optional<Halo> find_halo(Draft &draft, const Product &product);

} // namespace sylvite::ir
