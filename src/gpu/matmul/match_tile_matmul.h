// Checks that the loops given to `tile_matmul` are products that the tensor cores can do, or says why they are not.
#pragma once

#include <map>

#include "gpu/layout/swizzle.h"
#include "tables/matrix_instructions.h"

namespace sylvite::ir {

struct MatrixFactor {
  enum class Source : uint8_t {
    /// A plain tile of swizzled shared memory, which wgmma can read by itself.
    Tile,
    /// Runs along k in shared memory, each of which may lie anywhere, as in a strided convolution.
    Rows,
    /// Any expression, which each thread computes for the elements that it holds.
    Computed,
  };

  /// Of the instruction's operand type. Unless it is Computed, it is a Load.
  Expr value;
  Source source = Source::Computed;
  bool is_dense_in_k = true;
  /// The widest that suits this use.
  int swizzle_bytes = 0;
};

/// sums(x, y) += a(k, y) * b(k, x), whatever the Arrays' own dimensions are.
struct MatrixProduct {
  const MatrixInstruction *instruction;
  Expr sums;
  /// What the sums become before the first term, as when they are rescaled; undefined if they stay as they are.
  Expr start;
  bool subtracts;
  MatrixFactor a, b;
};

struct MatrixProducts {
  struct Side {
    Expr variable;
    int extent;
  };
  Side k, x, y;
  /// One for each element of a Tuple.
  std::vector<MatrixProduct> products;
  /// The whole tile is left out unless this holds.
  Expr guard = {};
};

/// `layouts` has those of the Temporaries, by id. An operand's rows are lengthened there if the tensor cores need that.
MatrixProducts match_tile_matmul(const TileMatmul &request, const Generation &gpu, std::map<uint64_t, Layout> &layouts,
                                 Analyzer &analyzer);

} // namespace sylvite::ir
