#include "schedules/arithmetic.h"

#include <algorithm>
#include <map>

#include "schedules/script.h"

namespace sylvite::fuzz {

namespace {

Value integer_only(const ValueType &type, Value value) {
  if (type.is_float()) {
    throw Invalid("An operation on integers is applied to floats");
  }
  return value;
}

int shift_count(const ValueType &type, Value count) {
  if (count < 0 || count >= type.bits) {
    throw Invalid("A shift is out of range");
  }
  return static_cast<int>(integer_only(type, count));
}

Value saturated(const ValueType &type, Value value) {
  return std::clamp(integer_only(type, value), type.least(), type.greatest());
}

Value wrapping_product(Value a, Value b) {
  return static_cast<Value>(static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b));
}

/// To the nearest number with this many significant bits, and to the even one at a tie.
Value rounded(Value value, int precision) {
  const Value magnitude = value < 0 ? -value : value;
  Value step = 1;
  while (magnitude / step >> precision != 0) {
    step *= 2;
  }
  const Value steps = magnitude / step, twice_the_rest = magnitude % step * 2;
  const Value result = (steps + (twice_the_rest > step || (twice_the_rest == step && steps % 2 == 1))) * step;
  return value < 0 ? -result : result;
}

} // namespace

const Operation *operation_named(const std::string &name) {
  using T = const ValueType &;
  static const std::map<std::string, Operation> operations = {
      {"+", {[](T, Value a, Value b) { return a + b; }}},
      {"-", {[](T, Value a, Value b) { return a - b; }}},
      {"*", {[](T, Value a, Value b) { return wrapping_product(a, b); }}},
      {"/", {[](T t, Value a, Value b) { return integer_only(t, b == 0 ? 0 : (a - remainder_of(a, b)) / b); }}},
      {"%", {[](T t, Value a, Value b) { return integer_only(t, remainder_of(a, b)); }}},
      {"&", {[](T t, Value a, Value b) { return integer_only(t, a & b); }}},
      {"|", {[](T t, Value a, Value b) { return integer_only(t, a | b); }}},
      {"^", {[](T t, Value a, Value b) { return integer_only(t, a ^ b); }}},
      {">>", {[](T t, Value a, Value b) { return a >> shift_count(t, b); }}},
      {"<<", {[](T t, Value a, Value b) { return wrapping_product(a, Value(1) << shift_count(t, b)); }}},
      {"min", {[](T, Value a, Value b) { return std::min(a, b); }}},
      {"max", {[](T, Value a, Value b) { return std::max(a, b); }}},
      {"saturating_add", {[](T t, Value a, Value b) { return saturated(t, a + b); }}},
      {"saturating_sub", {[](T t, Value a, Value b) { return saturated(t, a - b); }}},
      {"halving_add", {[](T t, Value a, Value b) { return integer_only(t, (a + b) >> 1); }}},
      {"&&", {[](T, Value a, Value b) -> Value { return a && b; }, true}},
      {"||", {[](T, Value a, Value b) -> Value { return a || b; }, true}},
      {"==", {[](T, Value a, Value b) -> Value { return a == b; }, true}},
      {"!=", {[](T, Value a, Value b) -> Value { return a != b; }, true}},
      {"<", {[](T, Value a, Value b) -> Value { return a < b; }, true}},
      {"<=", {[](T, Value a, Value b) -> Value { return a <= b; }, true}},
      {">", {[](T, Value a, Value b) -> Value { return a > b; }, true}},
      {">=", {[](T, Value a, Value b) -> Value { return a >= b; }, true}}};
  auto found = operations.find(name);
  return found == operations.end() ? nullptr : &found->second;
}

Value fit(const ValueType &type, Value exact) {
  if (type.wraps()) {
    return type.wrapped(exact);
  }
  if (exact < type.least() || exact > type.greatest()) {
    throw Invalid(concat("A value does not fit in ", type.name));
  }
  return exact;
}

Value convert(const ValueType &from, const ValueType &to, Value value) {
  constexpr Value greatest_float16 = 65504;
  if (to.is_float() && value >= -greatest_float16 && value <= greatest_float16) {
    return rounded(value, to.precision);
  }
  if (to.bits == 1) {
    return value != 0;
  }
  if ((from.is_float() || to.is_float()) && (value < to.least() || value > to.greatest())) {
    throw Invalid(concat("A value cannot be converted to ", to.name));
  }
  return to.is_float() ? value : to.wrapped(value);
}

Value remainder_of(Value a, Value b) {
  const Value size = b < 0 ? -b : b;
  return b == 0 ? 0 : (a % size + size) % size;
}

} // namespace sylvite::fuzz
