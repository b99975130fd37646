// The language's operations on values, for the evaluator.
#pragma once

#include "schedules/values.h"

namespace sylvite::fuzz {

/// An operation on two values of one type. One that takes a single value is given it twice.
using Operation = Value (*)(const ValueType &type, const Value &a, const Value &b);

/// Each is null for a name that it does not know.
Operation integer_operation(const std::string &name);
Operation float_operation(const std::string &name);
Operation comparison(const std::string &name);

/// A float addition or subtraction within a sum whose terms a schedule may add in any order.
Operation regrouped_float_operation(const std::string &name);

/// Also passes on what is known of where the operands came from.
Value perform(Operation operation, const ValueType &type, const Value &a, const Value &b);

Value convert(const ValueType &from, const ValueType &to, const Value &value);

/// A value that allows whatever either does.
Value either(const Value &a, const Value &b);

/// The remainder that is never negative, and 0 for a divisor of 0.
Whole remainder_of(Whole a, Whole b);

/// In float_arithmetic.cpp, for `convert`.
Value converted_to_float(const ValueType &to, const Value &value);
Value truncated_to_integer(const ValueType &to, const Value &value);

} // namespace sylvite::fuzz
