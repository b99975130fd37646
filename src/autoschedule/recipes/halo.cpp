#include "autoschedule/recipes/halo.h"

#include <algorithm>

namespace sylvite::ir {

int Halo::slots_of_weights(const Product &product, ExprMap<int> patch, const MatmulTiling &tiling) const {
  std::ranges::for_each(taps, [&](const Expr &tap) { patch[tap] = static_cast<int>(product.extent(tap)); });
  // A swizzled slot starts at a multiple of eight rows.
  const double pixels = std::ceil(points_in(product.of_rows[0].reads[0].at, patch) / 8) * 8;
  const double weights = tiling.columns * (unrolled > 0 ? product.extent(taps[0]) : 1);
  constexpr double most_slots = 9;
  const double rows = static_cast<double>(tiling.ring_bytes) / matmul_step_bytes;
  return static_cast<int>(std::clamp((rows - slots * pixels) / weights, 0.0, most_slots));
}

std::optional<Halo> find_halo(Draft &draft, const Product &product) {
  Halo halo{product.update().rvars()};
  std::erase(halo.taps, product.k);
  const Factor &pixels = product.of_rows[0];
  if (halo.taps.empty() || product.node->func->types.size() > 1 || !pixels.is_copy || pixels.dense != product.k ||
      product.is_scaled || draft.is_cautious) {
    return std::nullopt;
  }
  const auto moves_the_patch = [&](const Expr &tap) {
    return product.update().spans.at(tap).is_fixed &&
           std::ranges::any_of(pixels.reads[0].at, [&](const Coordinate &index) {
             return index.slope(tap) != 0 && index.steps.size() == 2;
           });
  };
  if (!std::ranges::all_of(halo.taps, moves_the_patch)) {
    return std::nullopt;
  }
  const int choice = draft.choose("halo", 1, {0, 2});
  halo.unrolled = choice == 2 && halo.taps.size() > 1 ? 1 : 0;
  return choice != 0 ? std::optional(halo) : std::nullopt;
}

} // namespace sylvite::ir
