// What the recipes for sums of products have in common: finding them under the head, cutting a deep k into pieces, and
// giving each operand a Func that can be staged.
#pragma once

#include "autoschedule/analysis/products.h"
#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

struct ProductKernel {
  /// Takes up to `most` products of one shape that the head reads at its own point, and what lies between. Empty if
  /// there is none.
  static std::optional<ProductKernel> gather(Draft &draft, size_t most);

  /// Has each of `pieces` blocks sum a part of the terms into memory: of k, a multiple of `step`. A second kernel adds
  /// the parts up, always in one order, and computes the real head.
  void split_depth(Draft &draft, int count, int step);

  /// The head's loops that stand for the products' other Vars.
  Terms loops_besides(const std::vector<Expr> &vars) const;

  std::vector<Product> products;
  /// The kernel's stage, its loop for each of the products' Vars, and the Funcs that hold the sums.
  Handle head;
  ExprMap<Term> head_loops;
  std::vector<Handle> sums;
  /// The loop over pieces, if there is one.
  Terms pieces;
};

/// The Func that an update reads in the factor's place.
Handle hold_factor(const Handle &sums, const Factor &factor);

/// Stores a holder with the variables of `tile` first, and returns its loops in that order.
Terms order_holder(const Handle &holder, const Product &product, const Factor &factor, const std::vector<Expr> &tile);

/// Whether a box of it can be copied as it lies in memory. `across` is the Var that its tile runs along, besides k.
bool can_copy_tiles(const Factor &factor, const Expr &k, const Expr &across, bool may_transpose);

enum class Staging : uint8_t {
  /// A box of what the factor reads, in that one's own dimensions.
  OfSource,
  /// The holder itself.
  OfHolder,
  /// A box of the factor, once a kernel has written that out.
  OfStoredFactor,
};

/// A Func that these holders of the factor read, which is a plain copy. `tile` lists the variables that it runs along,
/// k first.
Handle tile_of(Draft &draft, const Product &product, const Factor &factor, const std::vector<Handle> &holders,
               const std::vector<Expr> &tile, Staging staging);

/// Copies a tile into shared memory by the best means that the GPU has. A producer that runs ahead keeps its
/// memory for the whole kernel.
void stage_tile(const Handle &tile, const Generation &gpu, int slots, bool may_run_ahead = true);

} // namespace sylvite::ir
