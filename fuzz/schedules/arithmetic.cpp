#include "schedules/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "schedules/script.h"

namespace sylvite::fuzz {

namespace {

using T = const ValueType &;
using V = const Value &;

int shift_count(T type, Whole count) {
  if (count < 0 || count >= type.bits) {
    throw Invalid("A shift is out of range");
  }
  return static_cast<int>(count);
}

Whole saturated(T type, Whole value) {
  return std::clamp(value, type.least(), type.greatest());
}

Whole wrapping_product(Whole a, Whole b) {
  return static_cast<Whole>(static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b));
}

/// Makes an Operation of a function that gives the result before it wraps.
template <auto unwrapped>
Value on_wholes(T type, V a, V b) {
  if (!a.is_exact() || !b.is_exact()) {
    return Value::open();
  }
  const Whole exact = unwrapped(type, static_cast<Whole>(a.number), static_cast<Whole>(b.number));
  const Whole result = type.wrapped(exact);
  return result == exact || type.wraps() || a.is_data || b.is_data ? Value{static_cast<Number>(result)} : Value::open();
}

/// A min or max bounds even an open value.
template <bool is_min>
Value integer_extreme(T type, V a, V b) {
  auto pick = [&](Number first, Number second) {
    return std::clamp(is_min ? std::min(first, second) : std::max(first, second), static_cast<Number>(type.least()),
                      static_cast<Number>(type.greatest()));
  };
  const Number least = pick(a.least(), b.least()), greatest = pick(a.greatest(), b.greatest());
  // The middle of a range of uint64 may not be a Number.
  return least == greatest ? Value{least} : greatest > 0x1p63L ? Value::open() : Value::within(least, greatest);
}

Value integer_remainder(T type, V a, V b) {
  return !a.is_exact() && b.is_exact() && b.number > 0
             ? Value::within(0, b.number - 1)
             : on_wholes<[](T, Whole x, Whole y) { return remainder_of(x, y); }>(type, a, b);
}

template <class Holds>
Value compared(T, V a, V b) {
  const Number doubt = a.error + b.error;
  return doubt == infinity || (doubt > 0 && std::abs(a.number - b.number) <= doubt)
             ? Value::open()
             : Value{static_cast<Number>(Holds()(a.number, b.number))};
}

Operation named_in(const std::map<std::string, Operation> &operations, const std::string &name) {
  return operations.contains(name) ? operations.at(name) : nullptr;
}

} // namespace

Operation integer_operation(const std::string &name) {
  static const std::map<std::string, Operation> operations = {
      {"+", on_wholes<[](T, Whole a, Whole b) { return a + b; }>},
      {"-", on_wholes<[](T, Whole a, Whole b) { return a - b; }>},
      {"*", on_wholes<[](T, Whole a, Whole b) { return wrapping_product(a, b); }>},
      {"/", on_wholes<[](T, Whole a, Whole b) { return b == 0 ? 0 : (a - remainder_of(a, b)) / b; }>},
      {"%", integer_remainder},
      {"&", on_wholes<[](T, Whole a, Whole b) { return a & b; }>},
      {"|", on_wholes<[](T, Whole a, Whole b) { return a | b; }>},
      {"^", on_wholes<[](T, Whole a, Whole b) { return a ^ b; }>},
      {"&&", on_wholes<[](T, Whole a, Whole b) { return a & b; }>},
      {"||", on_wholes<[](T, Whole a, Whole b) { return a | b; }>},
      {">>", on_wholes<[](T t, Whole a, Whole b) { return a >> shift_count(t, b); }>},
      {"<<", on_wholes<[](T t, Whole a, Whole b) { return wrapping_product(a, Whole(1) << shift_count(t, b)); }>},
      {"min", integer_extreme<true>},
      {"max", integer_extreme<false>},
      {"saturating_add", on_wholes<[](T t, Whole a, Whole b) { return saturated(t, a + b); }>},
      {"saturating_sub", on_wholes<[](T t, Whole a, Whole b) { return saturated(t, a - b); }>},
      {"halving_add", on_wholes<[](T, Whole a, Whole b) { return (a + b) >> 1; }>}};
  return named_in(operations, name);
}

Operation comparison(const std::string &name) {
  static const std::map<std::string, Operation> operations = {
      {"==", compared<std::equal_to<>>}, {"!=", compared<std::not_equal_to<>>},
      {"<", compared<std::less<>>},      {"<=", compared<std::less_equal<>>},
      {">", compared<std::greater<>>},   {">=", compared<std::greater_equal<>>}};
  return named_in(operations, name);
}

Value perform(Operation operation, T type, V a, V b) {
  Value result = operation(type, a, b);
  result.can_be_strict = result.can_be_strict && (result.is_exact() || (a.can_be_strict && b.can_be_strict));
  result.has_product = !result.is_exact() && (result.has_product || a.has_product || b.has_product);
  result.may_have_fused = !result.is_exact() && (result.may_have_fused || a.may_have_fused || b.may_have_fused);
  result.is_data = a.is_data || b.is_data;
  result.is_from_nan = a.is_from_nan || b.is_from_nan;
  result.is_undef = a.is_undef || b.is_undef;
  return result;
}

Value convert(T from, T to, V value) {
  if (&from == &to) {
    return value;
  }
  const Operation to_bool = [](T type, V a, V) { return compared<std::not_equal_to<>>(type, a, {}); };
  const Operation to_float = [](T type, V a, V) { return converted_to_float(type, a); };
  const Operation from_float = [](T type, V a, V) { return truncated_to_integer(type, a); };
  const Operation between_integers = [](T type, V a, V) {
    const bool fits =
        a.least() >= static_cast<Number>(type.least()) && a.greatest() <= static_cast<Number>(type.greatest());
    return fits           ? a
           : a.is_exact() ? Value{static_cast<Number>(type.wrapped(static_cast<Whole>(a.number)))}
                          : Value::open();
  };
  Value result = perform(to.bits == 1      ? to_bool
                         : to.is_float()   ? to_float
                         : from.is_float() ? from_float
                                           : between_integers,
                         to, value, value);
  result.is_from_nan = result.is_from_nan || (!to.is_float() && std::isnan(value.number));
  return result;
}

Value either(V a, V b) {
  const bool is_finite = std::isfinite(a.least() + a.greatest() + b.least() + b.greatest());
  const Number least = std::min(a.least(), b.least()), greatest = std::max(a.greatest(), b.greatest());
  // Widened, since the middle may have been rounded.
  Value result = is_finite ? Value::within(least, greatest) : Value::open();
  result.error *= 1 + 0x1p-50L;
  return result;
}

Whole remainder_of(Whole a, Whole b) {
  const Whole size = b < 0 ? -b : b;
  return b == 0 ? 0 : (a % size + size) % size;
}

} // namespace sylvite::fuzz
