// Checks that the loops given to `tile_matmul` are a product that the tensor cores can do, or says why they are not.
#pragma once

#include "gpu/instructions.h"
#include "gpu/layout/layouts.h"
#include "gpu/layout/swizzle.h"

namespace sylvite::ir {

/// sums(x, y) += a(k, y) * b(k, x), in any order of dimensions.
struct TileMatmul {
  struct Operand {
    Expr load;
    Plane plane;
    bool is_dense_in_k;
    /// The widest that suits this use.
    int swizzle_bytes;
  };
  struct Side {
    Expr variable;
    int extent;
  };
  const MatrixTypes *types;
  Side k, x, y;
  Expr sums;
  Operand a, b;
};

TileMatmul match_tile_matmul(const Produce &request, const Target &target, const Layouts &layouts, Analyzer &analyzer);

} // namespace sylvite::ir
