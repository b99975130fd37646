// A fragment is a tile of sums spread over a warpgroup's registers as the tensor cores want it. A stage that has no
// thread loops, and writes or reads a fragment point by point, takes on the same arrangement.
#pragma once

#include <map>

#include "arith/analyzer.h"

namespace sylvite::ir {

/// A fragment's sides are multiples of these.
inline constexpr int fragment_rows = 64, fragment_columns = 8;

/// In each piece of 64 x 8, a thread holds two adjacent columns of two rows. `half` and `pair` are 0 or 1.
Expr fragment_row(const Expr &thread, const Expr &half);
Expr fragment_column(const Expr &thread, const Expr &pair);

/// The one dimension of `access` that moves with `variable`, and in step with it.
std::optional<size_t> dimension_along(const Expr &access, const Expr &variable, Analyzer &analyzer);

struct Fragment {
  /// The Array's dimensions along the columns and along the rows.
  size_t x, y;
  /// If the warpgroups' tiles fill the Array: their loop, the size of a tile, and the indices of its corner.
  struct Tiling {
    Expr warpgroup, warpgroups;
    int columns, rows;
    Expr left, top;
  };
  std::optional<Tiling> tiling;
};

/// By the Array's id.
using Fragments = std::map<uint64_t, Fragment>;

struct Inherited {
  Stmt body;
  /// The shared Arrays that are written from fragments, with their dimensions along the columns and the rows.
  Fragments staged;
};

Inherited inherit_fragments(const Stmt &s, Fragments fragments, Symbols &symbols);

} // namespace sylvite::ir
