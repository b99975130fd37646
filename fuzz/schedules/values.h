// The values that scripts compute with. Where the language allows more than one result, a value says how far from plain
// IEEE arithmetic a right result may lie.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

namespace sylvite::fuzz {

/// Holds every value of every type.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);
inline constexpr Number infinity = std::numeric_limits<Number>::infinity();

/// Wide enough for the result of an integer operation before it wraps.
using Whole = __int128;

struct Value {
  Number number = 0;
  /// A right result is at most this far from `number`. If this is infinite the value is open: any result is right.
  Number error = 0;
  /// Of a sum that a schedule may regroup: the total size of its finite terms, and their count.
  double mass = 0;
  float terms = 1;
  /// Whether `number` is the only right result in a coordinate, which makes arithmetic plain IEEE.
  bool can_be_strict = true;
  /// Whether its error comes in part from a product, and from one that was then added to. Outside a coordinate,
  /// rounding to an integer takes away only the error of quotients and roots.
  bool has_product = false, may_have_fused = false;
  /// Whether it comes from an input, so that an int32 or int64 wraps.
  bool is_data = false;
  /// Whether it comes from a NaN that was cast to an integer. As an index it may select any entry.
  bool is_from_nan = false;
  bool is_undef = false;

  static Value open() { return {.error = infinity, .can_be_strict = false}; }
  static Value within(Number least, Number greatest) {
    return {.number = (least + greatest) / 2, .error = (greatest - least) / 2, .can_be_strict = least == greatest};
  }

  bool is_exact() const { return error == 0; }
  bool is_open() const { return error == infinity; }
  Number least() const { return is_open() ? -infinity : number - error; }
  Number greatest() const { return is_open() ? infinity : number + error; }
  /// Zeros are alike whatever their signs, and so are NaNs.
  bool allows(Number result) const;
};

inline constexpr int most_dimensions = 3;
using Point = std::array<int, most_dimensions>;

struct Span {
  int min = 0, extent = 0;
  friend bool operator==(const Span &, const Span &) = default;
};
using Box = std::vector<Span>;

struct ValueType {
  enum class Kind : uint8_t { Unsigned, Signed, Float };

  const char *name;
  Kind kind;
  int bits;
  /// Of a float: the bits of its significand, and its greatest finite value.
  int precision = 0;
  double largest = 0;

  bool is_float() const { return kind == Kind::Float; }
  /// Whether overflow is defined even for coordinates.
  bool wraps() const { return kind == Kind::Unsigned || (kind == Kind::Signed && bits < 32); }

  /// These three are for integers.
  Whole least() const { return kind == Kind::Unsigned ? 0 : -greatest() - 1; }
  Whole greatest() const { return (Whole(1) << (bits - (kind == Kind::Signed))) - 1; }
  Whole wrapped(Whole value) const { return ((value - least()) & ((Whole(1) << bits) - 1)) + least(); }

  /// These two are for floats. The gap between those of about this size, and the nearest one.
  Number ulp(Number size) const;
  Number rounded(Number exact) const;
};
using TypeRef = const ValueType *;

/// `u8`, `i32`, `bf16`, `bool` and so on. Null for another name.
TypeRef type_named(const std::string &name);

/// What an input holds, unless its type wraps: then it always holds any bits.
enum class Data : uint8_t {
  /// Whole numbers from -8 to 8.
  Small,
  /// Floats in that range, of which most have fractions.
  Fractions,
  /// Those, with some NaNs, infinities, and huge and tiny numbers.
  Special,
  /// Integers of every size.
  Large,
};

/// What the buffer whose name has this hash holds at a point, before the call numbered `call`.
Number input_value(uint64_t buffer, TypeRef type, Data data, int call, const Point &point);

} // namespace sylvite::fuzz
