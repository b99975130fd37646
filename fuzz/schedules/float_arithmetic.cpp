// Each result is that of plain IEEE arithmetic, with a bound on what fusing, approximation and regrouping may change.
// Arithmetic on narrower floats is done in double, which has enough bits that rounding twice does no harm.
#include <algorithm>
#include <cmath>
#include <map>

#include "schedules/arithmetic.h"

namespace sylvite::fuzz {

namespace {

/// A quotient or root may be 2 ulp from the exact one, which is itself rounded.
constexpr int approximation_ulps = 3, hypot_ulps = 4;

double real(const Value &value) {
  return static_cast<double>(value.number);
}

/// A result that is within `error` of `ieee` before it is rounded.
Value rounded_within(const ValueType &type, double ieee, Number error, int ulps = 1) {
  const Number number = type.rounded(ieee);
  const Number total = error == 0 && ulps == 1 ? 0 : error + ulps * type.ulp(std::abs(number) + error);
  return {number, std::isfinite(error) && std::abs(number) + total <= type.largest ? total : infinity};
}

bool are_finite(const Value &a, const Value &b) {
  return std::isfinite(real(a)) && std::isfinite(real(b)) && !a.is_open() && !b.is_open();
}

/// For operands that are not both finite. An infinite result may turn on the sign of an operand that is in doubt.
Value special_result(const ValueType &type, double ieee, const Value &a, const Value &b) {
  auto has_sure_sign = [](const Value &value) { return value.is_exact() || std::abs(value.number) > value.error; };
  return {type.rounded(ieee), has_sure_sign(a) && has_sure_sign(b) ? 0 : infinity};
}

template <int sign>
Value float_sum(const ValueType &type, const Value &a, const Value &b) {
  const double ieee = real(a) + sign * real(b);
  Value sum = are_finite(a, b) ? rounded_within(type, ieee, a.error + b.error) : special_result(type, ieee, a, b);
  sum.may_have_fused = a.has_product || b.has_product;
  return sum;
}

template <int sign>
Value regrouped_sum(const ValueType &type, const Value &a, const Value &b) {
  auto mass_of = [](const Value &value) {
    return std::max(value.mass, std::isfinite(real(value)) ? std::abs(real(value)) : 0);
  };
  auto is_in_64ths = [](const Value &value) {
    return value.is_exact() && real(value) * 64 == std::rint(real(value) * 64);
  };
  Value sum = float_sum<sign>(type, a, b);
  sum.mass = mass_of(a) + mass_of(b);
  sum.terms = a.terms + b.terms;
  const bool is_exact_in_any_order =
      is_in_64ths(a) && is_in_64ths(b) && sum.mass * 64 <= static_cast<double>(int64_t{1} << type.precision);
  if (sum.mass > type.largest / 2) {
    sum.error = infinity;
  } else if (are_finite(a, b) && !is_exact_in_any_order) {
    // A GPU's atomic addition flushes denormals.
    sum.error += sum.terms * (type.ulp(sum.mass + sum.error) + std::numeric_limits<float>::min());
  }
  sum.can_be_strict = sum.is_exact();
  return sum;
}

Value float_product(const ValueType &type, const Value &a, const Value &b) {
  const double ieee = real(a) * real(b);
  if (!are_finite(a, b)) {
    return special_result(type, ieee, a, b);
  }
  Value product = rounded_within(type, ieee, a.error * std::abs(b.number) + b.error * (std::abs(a.number) + a.error));
  // A product that fuses with an addition is not rounded.
  product.error += product.is_open() ? 0 : std::abs(std::fma(real(a), real(b), -real(product)));
  product.has_product = true;
  return product;
}

Value float_quotient(const ValueType &type, const Value &a, const Value &b) {
  const double ieee = real(a) / real(b);
  if (b.number == 0 && b.is_exact()) {
    // The sign of a zero may be unspecified.
    return a.is_exact() && std::isnan(ieee) ? Value{ieee} : Value::open();
  }
  if (!are_finite(a, b)) {
    return special_result(type, ieee, a, b);
  }
  const Number least_divisor = std::abs(b.number) - b.error;
  Value quotient =
      rounded_within(type, ieee, least_divisor > 0 ? (a.error + std::abs(ieee) * b.error) / least_divisor : infinity,
                     approximation_ulps);
  quotient.can_be_strict = b.number != 0;
  return quotient;
}

Value float_remainder(const ValueType &type, const Value &a, const Value &b) {
  const double rest = std::fmod(real(a), real(b));
  return {type.rounded(rest != 0 && (rest < 0) != (real(b) < 0) ? rest + real(b) : rest),
          a.is_exact() && b.is_exact() ? 0 : infinity};
}

Value float_root(const ValueType &type, const Value &a, const Value &) {
  const double ieee = std::sqrt(real(a));
  if (!are_finite(a, a) || a.least() < 0) {
    return special_result(type, ieee, a, a);
  }
  return rounded_within(type, ieee, a.is_exact() ? 0 : a.error / ieee, approximation_ulps);
}

Value float_hypot(const ValueType &type, const Value &a, const Value &b) {
  const double ieee = std::hypot(real(a), real(b));
  Value result =
      are_finite(a, b) ? rounded_within(type, ieee, a.error + b.error, hypot_ulps) : special_result(type, ieee, a, b);
  result.can_be_strict = result.is_exact();
  return result;
}

/// An online sum rounds each weight to its type before it knows the maximum, which for bfloat16 is this far off.
Value float_exponential(const ValueType &type, const Value &a, const Value &) {
  const double ieee = std::exp(real(a));
  Value result = are_finite(a, a) ? rounded_within(type, ieee, ieee * (std::expm1(a.error) + 0x1p-7) + 1e-30)
                                  : special_result(type, ieee, a, a);
  result.can_be_strict = false;
  return result;
}

template <bool is_min>
Value float_extreme(const ValueType &, const Value &a, const Value &b) {
  const Value &chosen = std::isnan(a.number) || (is_min ? a.number < b.number : a.number > b.number) ? a : b;
  const bool is_sure = !std::isfinite(chosen.number) || std::abs(a.number - b.number) > a.error + b.error;
  return {chosen.number, is_sure && !a.is_open() && !b.is_open() ? chosen.error : std::max(a.error, b.error)};
}

/// Applies a function that never decreases.
template <class Function>
Value monotonic(const Value &value, const Function &function) {
  const Number number = function(value.number);
  if (value.is_exact() || value.is_open()) {
    return {number, value.error};
  }
  return {number, std::isfinite(number)
                      ? std::max(function(value.greatest()) - number, number - function(value.least()))
                      : infinity};
}

/// Rounding to an integer makes the quotients and roots before it exact.
Value made_strict(const Value &value) {
  return value.can_be_strict && !value.may_have_fused ? Value{value.number} : value;
}

template <auto round>
Value float_rounding(const ValueType &, const Value &a, const Value &) {
  return monotonic(made_strict(a), round);
}

} // namespace

Operation float_operation(const std::string &name) {
  static const std::map<std::string, Operation> operations = {
      {"+", float_sum<1>},
      {"-", float_sum<-1>},
      {"*", float_product},
      {"/", float_quotient},
      {"%", float_remainder},
      {"min", float_extreme<true>},
      {"max", float_extreme<false>},
      {"hypot", float_hypot},
      {"sqrt", float_root},
      {"exp", float_exponential},
      {"abs", [](const ValueType &, const Value &a, const Value &) { return Value{std::abs(a.number), a.error}; }},
      {"floor", float_rounding<[](Number number) { return std::floor(number); }>},
      {"ceil", float_rounding<[](Number number) { return std::ceil(number); }>},
      {"trunc", float_rounding<[](Number number) { return std::trunc(number); }>},
      {"round", float_rounding<[](Number number) { return std::rint(number); }>}};
  return operations.contains(name) ? operations.at(name) : nullptr;
}

Operation regrouped_float_operation(const std::string &name) {
  return name == "+" ? regrouped_sum<1> : name == "-" ? regrouped_sum<-1> : float_operation(name);
}

Value converted_to_float(const ValueType &to, const Value &value) {
  Value result = monotonic(value, [&](Number number) { return to.rounded(number); });
  // A product that is widened may still fuse.
  result.error = std::max(result.error, to.bits > 16 ? value.error : 0);
  // A 16-bit float may be reached through a float32.
  if (const Number single = static_cast<float>(value.number);
      to.bits == 16 && std::isfinite(value.number) && single != value.number && to.rounded(single) != result.number) {
    return Value::open();
  }
  return result;
}

Value truncated_to_integer(const ValueType &to, const Value &value) {
  return monotonic(made_strict(value), [&](Number number) {
    return std::isnan(number)
               ? 0
               : std::clamp(std::trunc(number), static_cast<Number>(to.least()), static_cast<Number>(to.greatest()));
  });
}

} // namespace sylvite::fuzz
