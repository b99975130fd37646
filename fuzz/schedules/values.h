// The values that scripts compute with. Floats hold only whole numbers that they represent exactly, so every schedule
// must give the same answer, however it fuses or regroups them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace sylvite::fuzz {

using Value = __int128;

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
  /// Of a float: the bits of its significand.
  int precision = 0;

  bool is_float() const { return kind == Kind::Float; }
  /// Whether overflow is defined.
  bool wraps() const { return kind == Kind::Unsigned || (kind == Kind::Signed && bits < 32); }
  /// For a float, the range in which it has every whole number.
  Value least() const { return kind == Kind::Unsigned ? 0 : -greatest() - !is_float(); }
  Value greatest() const {
    return is_float() ? Value(1) << precision : (Value(1) << (bits - (kind == Kind::Signed))) - 1;
  }
  /// The low bits of `value`, as an integer of this type.
  Value wrapped(Value value) const { return ((value - least()) & ((Value(1) << bits) - 1)) + least(); }
};
using TypeRef = const ValueType *;

/// `u8`, `i32`, `bf16`, `bool` and so on. Null for another name.
TypeRef type_named(const std::string &name);

/// What an input holds at a point in the call numbered `call`: any bits, if the type wraps, and else -8 to 8.
Value input_value(uint64_t input, TypeRef type, int call, const Point &point);

} // namespace sylvite::fuzz
