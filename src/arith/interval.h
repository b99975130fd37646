// The Interval of an operation's result, from those of its operands. All ends are in normal form.
#pragma once

#include "arith/context.h"

namespace sylvite::ir {

/// Integers of fewer than 32 bits have both ends, and the other unsigned ones a lower end.
Interval interval_of_type(Type type);
/// The constants in an integer Interval's place.
Range range_of_interval(Context &context, const Interval &interval, Type type);
/// An end that does not fit the type is left out.
Interval interval_of_range(Range range, Type type);
/// What lies in both.
Interval overlap(Context &context, const Interval &a, const Interval &b);

/// For the ops from Math to ShiftRight.
Interval interval_of_operation(Context &context, const Expr &e, const std::vector<Interval> &operands);

} // namespace sylvite::ir
