#include "arith/integer.h"

#include <numeric>
#include <utility>

namespace sylvite::ir {

namespace {

Range divided_by_positive(Range a, Range b) {
  auto greatest = [&](int64_t end) { return floor_div(end, end >= 0 ? b.min : b.max); };
  return {a.has_min() ? std::min(floor_div(a.min, b.min), floor_div(a.min, b.max)) : -unbounded,
          a.has_max() ? greatest(a.max) : unbounded};
}

Wide wide_gcd(Wide a, Wide b) {
  a = a < 0 ? -a : a;
  b = b < 0 ? -b : b;
  if (a <= INT64_MAX && b <= INT64_MAX) {
    return std::gcd(static_cast<int64_t>(a), static_cast<int64_t>(b));
  }
  while (b != 0) {
    a = std::exchange(b, a % b);
  }
  return a;
}

/// Falls back on a power of two where the numbers get too large.
Alignment reduced(Wide modulus, Wide remainder) {
  // Far above any alignment that matters, and low enough that a product of two still fits a Wide.
  constexpr int64_t largest = int64_t{1} << 40;
  if (modulus > largest || (modulus == 0 && (remainder >= unbounded || remainder <= -unbounded))) {
    modulus = wide_gcd(modulus, largest);
  }
  auto small = static_cast<int64_t>(modulus);
  return {small, small == 0 ? static_cast<int64_t>(remainder) : floor_mod(remainder, small)};
}

} // namespace

Range Range::of(Type type) {
  Wide count = Wide{1} << type.bits();
  return type.is_int() ? between(-count / 2, count / 2 - 1) : between(0, count - 1);
}

bool Range::fits(Type type) const {
  Range all = of(type);
  return is_within(all.min, all.max);
}

bool Range::fits(Type type, Type source) const {
  if (type.bits() == 64) {
    return type.is_int() == source.is_int() || (type.is_int() ? source.bits() < 64 || has_max() : min >= 0);
  }
  return intersect(*this, of(source)).fits(type);
}

Range operator+(Range a, Range b) {
  return Range::between(a.has_min() && b.has_min() ? Wide{a.min} + b.min : -unbounded,
                        a.has_max() && b.has_max() ? Wide{a.max} + b.max : unbounded);
}

Range operator*(Range a, Range b) {
  // An end that is unbounded stays so, unless it is multiplied by 0.
  auto [least, greatest] =
      std::minmax({Wide{a.min} * b.min, Wide{a.min} * b.max, Wide{a.max} * b.min, Wide{a.max} * b.max});
  return Range::between(least, greatest);
}

Range operator/(Range a, Range b) {
  if (b.min > b.max) {
    return {};
  }
  Range result = b.min <= 0 && b.max >= 0 ? Range{0, 0} : Range{unbounded, -unbounded};
  if (b.max > 0) {
    result = unite(result, divided_by_positive(a, {std::max<int64_t>(b.min, 1), b.max}));
  }
  if (b.min < 0) {
    result = unite(result, -divided_by_positive(a, {std::max<int64_t>(-b.max, 1), -b.min}));
  }
  return result;
}

Range operator%(Range a, Range b) {
  if (b.is_point() && b.min > 0 && a.is_bounded() && floor_div(a.min, b.min) == floor_div(a.max, b.min)) {
    return {floor_mod(a.min, b.min), floor_mod(a.max, b.min)};
  }
  int64_t greatest = b.is_bounded() ? std::max<int64_t>({b.max, -b.min, 1}) - 1 : unbounded;
  return {0, a.min >= 0 ? std::min(a.max, greatest) : greatest};
}

Alignment operator+(Alignment a, Alignment b) {
  return reduced(std::gcd(a.modulus, b.modulus), Wide{a.remainder} + b.remainder);
}

Alignment operator*(Alignment a, Alignment b) {
  Wide cross = wide_gcd(Wide{a.modulus} * b.remainder, Wide{b.modulus} * a.remainder);
  return reduced(wide_gcd(Wide{a.modulus} * b.modulus, cross), Wide{a.remainder} * b.remainder);
}

Alignment unite(Alignment a, Alignment b) {
  return reduced(wide_gcd(std::gcd(a.modulus, b.modulus), Wide{a.remainder} - b.remainder), a.remainder);
}

Alignment intersect(Alignment a, Alignment b) {
  if (a.modulus == 0 || b.modulus == 0) {
    return a.modulus == 0 ? a : b;
  }
  if (a.remainder == b.remainder) {
    return reduced(Wide{a.modulus} / std::gcd(a.modulus, b.modulus) * b.modulus, a.remainder);
  }
  return a.modulus >= b.modulus ? a : b;
}

} // namespace sylvite::ir
