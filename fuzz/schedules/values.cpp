#include "schedules/values.h"

#include <algorithm>
#include <cmath>

namespace sylvite::fuzz {

bool Value::allows(Number result) const {
  // The middle and the width of a range are rounded themselves.
  const Number slack = is_exact() ? 0 : (std::abs(number) + error) * 0x1p-58L;
  return is_open() || result == number ||
         (std::isnan(number) ? std::isnan(result) : std::abs(result - number) <= error + slack);
}

Number ValueType::ulp(Number size) const {
  const int least_exponent = 1 - std::ilogb(largest);
  return std::ldexp(Number{1}, std::max(std::ilogb(size), least_exponent) + 1 - precision);
}

Number ValueType::rounded(Number exact) const {
  if (bits >= 32 || !std::isfinite(exact)) {
    return bits == 64 ? static_cast<double>(exact) : static_cast<float>(exact);
  }
  const Number step = ulp(exact), nearest = std::rint(exact / step) * step;
  return std::abs(nearest) > largest ? nearest * infinity : nearest;
}

TypeRef type_named(const std::string &name) {
  using enum ValueType::Kind;
  static constexpr ValueType types[] = {{"bool", Unsigned, 1},
                                        {"u8", Unsigned, 8},
                                        {"u16", Unsigned, 16},
                                        {"u32", Unsigned, 32},
                                        {"u64", Unsigned, 64},
                                        {"i8", Signed, 8},
                                        {"i16", Signed, 16},
                                        {"i32", Signed, 32},
                                        {"i64", Signed, 64},
                                        {"f16", Float, 16, 11, 65504},
                                        {"bf16", Float, 16, 8, 0x1.fep127},
                                        {"f32", Float, 32, 24, std::numeric_limits<float>::max()},
                                        {"f64", Float, 64, 53, std::numeric_limits<double>::max()}};
  for (const ValueType &type : types) {
    if (name == type.name) {
      return &type;
    }
  }
  return nullptr;
}

Number input_value(uint64_t buffer, TypeRef type, Data data, int call, const Point &point) {
  uint64_t hash = buffer + call;
  for (int coordinate : point) {
    hash = (hash ^ static_cast<uint32_t>(coordinate)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  const int lot = static_cast<int>(hash >> 20 & 63);
  if (type->wraps() || (data == Data::Large && !type->is_float())) {
    return static_cast<Number>(type->wrapped(hash) >> (type->wraps() || lot % 2 == 0 ? 0 : lot % type->bits));
  }
  if (data == Data::Small || !type->is_float() || lot >= 44) {
    return static_cast<int>(hash % 17) - 8;
  }
  const Number nan = std::numeric_limits<Number>::quiet_NaN(), huge = type->precision == 11 ? 300 : 1e25;
  const Number specials[] = {nan,       nan,  nan,   infinity, -infinity,
                             -infinity, huge, -huge, 1 / huge, huge < 1e10 ? 6e4 : 1e10};
  if (data == Data::Special && lot < std::ssize(specials)) {
    return type->rounded(specials[lot]);
  }
  return type->rounded((static_cast<int>(hash % 161) - 80) / (lot % 2 == 0 ? 10.0 : 64.0));
}

} // namespace sylvite::fuzz
