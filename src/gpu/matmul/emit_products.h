// The instructions that one thread runs for the products of a `tile_matmul`.
#pragma once

#include "gpu/matmul/match_tile_matmul.h"

namespace sylvite::ir {

struct FragmentPoint {
  Expr column, row;
};

/// The element that a thread of the warpgroup holds in the register of this number.
FragmentPoint point_of(const Fragment &fragment, const Expr &thread, const Expr &number);

/// How many elements of a fragment of this many columns each thread holds.
int elements_per_thread(int columns);

/// `layouts` has the operands' final swizzles. With `frees_operands`, the threads wait until the registers that hold
/// an operand are free again, and do not run on.
Stmt emit_products(const MatrixProducts &matmul, const std::map<uint64_t, Layout> &layouts, const Expr &thread,
                   bool frees_operands, Symbols &symbols);

} // namespace sylvite::ir
