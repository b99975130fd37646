// The language's operations on values, for the evaluator.
#pragma once

#include "schedules/values.h"

namespace sylvite::fuzz {

struct Operation {
  Value (*apply)(const ValueType &type, Value a, Value b);
  bool compares = false;
};

/// An operator, or a function of two values of one type. Null for another name.
const Operation *operation_named(const std::string &name);

/// The exact result of an operation as its type holds it. Throws Invalid where the language leaves that open.
Value fit(const ValueType &type, Value exact);

Value convert(const ValueType &from, const ValueType &to, Value value);

/// The remainder that is never negative, and 0 for a divisor of 0.
Value remainder_of(Value a, Value b);

} // namespace sylvite::fuzz
