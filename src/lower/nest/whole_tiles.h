// In a kernel, a tile at the edge keeps its full size. The points past the edge are computed but never stored to the
// output, so their reads of anything that was computed further out are predicated, and give zero.
#pragma once

#include "lower/nest/site.h"

namespace sylvite::ir {

/// Makes `read`, a Load in a stage of `function`, happen only at points in `needed`. `values` are the stage's variables
/// in terms of its loops.
Expr read_only_within(const Expr &read, const Function &function, const Stage &stage, const Box &needed,
                      const ExprMap<Expr> &values, Analyzer &analyzer);

/// Whether `bound` keeps the Function from growing to cover its readers' whole tiles.
bool has_fixed_bounds(const Function &function);

/// Whether `value` is 0 wherever all of its reads are predicated off.
bool is_zero_filled(const Expr &value, Analyzer &analyzer);

/// Whether storing `value` to `target` changes nothing where `guard` fails, because it adds a term that is made of
/// zero fill there. `storage_of` gives a Load's Storage, or null.
bool adds_only_zero(const Expr &target, const Expr &value, const Expr &guard,
                    Callback<const Storage *(const Expr &)> storage_of, Callback<const Box &(const Expr &)> region_of,
                    Analyzer &analyzer);

} // namespace sylvite::ir
