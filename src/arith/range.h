// Constant ranges and alignments of integer expressions in normal form. For a vector they cover every lane.
#pragma once

#include "arith/context.h"

namespace sylvite::ir {

/// An int32 or int64 about which nothing is known is unbounded.
Range range_of(Context &context, const Expr &e);
/// Bounds each term by itself, which is quick.
Range range_of_terms(Context &context, const Linear &form);
Range range_of(Context &context, const Linear &form);

/// Of an operation with two operands and a result of one type.
Range range_of_binary(Op op, Range a, Range b, Type type);

/// Whether `e` is a Cast between integers that never changes the value.
bool is_exact_cast(Context &context, const Expr &e);

Alignment alignment_of(Context &context, const Expr &e);
Alignment alignment_of(Context &context, const Linear &form);

} // namespace sylvite::ir
