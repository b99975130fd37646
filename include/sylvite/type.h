// The type of a value: a kind of number, a width in bits and a number of vector lanes.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <type_traits>

#include "sylvite/errors.h"
#include "sylvite/float16.h"
#include "sylvite/float8.h"
#include "sylvite/runtime/abi.h"

namespace sylvite {

class Expr;

class Type {
public:
  /// The values are those of `sylvite_type_t::code`.
  enum Code : uint8_t { Int, UInt, Float, Handle, BFloat, Float8E4M3 = 10, Float8E5M2 = 12 };

  constexpr Type() = default;
  constexpr Type(int code, int bits, int lanes = 1)
      : code_(static_cast<Code>(code)), bits_(static_cast<uint8_t>(bits)), lanes_(static_cast<uint16_t>(lanes)) {
    if (code_ != code || bits_ != bits || lanes_ != lanes) {
      refuse(code, bits, lanes);
    }
  }
  Type(const sylvite_type_t &type) : Type(type.code, type.bits) {}
  operator sylvite_type_t() const {
    sylvite_type_t type{};
    type.code = static_cast<decltype(type.code)>(code_);
    type.bits = bits_;
    return type;
  }

  constexpr Code code() const { return code_; }
  constexpr int bits() const { return bits_; }
  constexpr int lanes() const { return lanes_; }
  /// The size of one lane in memory.
  constexpr int bytes() const { return (bits_ + 7) / 8; }

  constexpr bool is_bool() const { return code_ == UInt && bits_ == 1; }
  constexpr bool is_int() const { return code_ == Int; }
  constexpr bool is_uint() const { return code_ == UInt; }
  constexpr bool is_int_or_uint() const { return is_int() || is_uint(); }
  /// True for bfloat16 and the 8-bit floats too.
  constexpr bool is_float() const { return code_ == Float || code_ == BFloat || is_float8(); }
  constexpr bool is_float8() const { return code_ == Float8E4M3 || code_ == Float8E5M2; }
  constexpr bool is_bfloat() const { return code_ == BFloat; }
  constexpr bool is_handle() const { return code_ == Handle; }
  constexpr bool is_scalar() const { return lanes_ == 1; }
  constexpr bool is_vector() const { return lanes_ != 1; }

  constexpr Type with_code(int code) const { return {code, bits_, lanes_}; }
  constexpr Type with_bits(int bits) const { return {code_, bits, lanes_}; }
  constexpr Type with_lanes(int lanes) const { return {code_, bits_, lanes}; }
  constexpr Type element_of() const { return with_lanes(1); }
  constexpr Type widen() const {
    return is_bfloat() || is_float8() ? Type(Float, is_bfloat() ? 32 : 16, lanes_)
                                      : with_bits(is_bool() ? 8 : bits_ * 2);
  }
  constexpr Type narrow() const { return with_bits(bits_ == 8 ? 1 : bits_ / 2); }

  /// Whether every value of `other`, or the one given, converts to this type without loss.
  bool can_represent(Type other) const;
  bool can_represent(int64_t value) const;
  bool can_represent(uint64_t value) const;
  bool can_represent(double value) const;

  /// The least and greatest values: infinite for floats of 16 bits or more.
  Expr min() const;
  Expr max() const;
  /// Whether an integer type's least or greatest value is this.
  bool is_min(int64_t value) const;
  bool is_min(uint64_t value) const { return is_int_or_uint() && !is_int() && value == 0; }
  bool is_max(int64_t value) const { return value > 0 && is_max(static_cast<uint64_t>(value)); }
  bool is_max(uint64_t value) const;
  /// Whether its arithmetic wraps. That of int32 and int64 is taken not to overflow.
  constexpr bool can_overflow_int() const { return is_int() && bits_ <= 16; }
  constexpr bool can_overflow() const { return is_uint() || can_overflow_int(); }
  /// A handle does not record what it points to.
  constexpr bool same_handle_type(const Type &other) const { return is_handle() == other.is_handle(); }

  friend constexpr bool operator==(Type a, Type b) = default;
  bool operator==(const sylvite_type_t &other) const { return *this == Type(other); }

private:
  [[noreturn]] static void refuse(int code, int bits, int lanes) {
    throw CompileError("There is no type of " + std::to_string(bits) + " bits, with the code " + std::to_string(code) +
                       " and " + std::to_string(lanes) + " lanes. A number has 8, 16, 32 or 64 bits.");
  }

  Code code_ = Handle;
  uint8_t bits_ = 0;
  uint16_t lanes_ = 0;
};

constexpr Type Int(int bits, int lanes = 1) {
  return {Type::Int, bits, lanes};
}
constexpr Type UInt(int bits, int lanes = 1) {
  return {Type::UInt, bits, lanes};
}
constexpr Type Float(int bits, int lanes = 1) {
  return {Type::Float, bits, lanes};
}
constexpr Type BFloat(int bits, int lanes = 1) {
  return {Type::BFloat, bits, lanes};
}
constexpr Type Float8E4M3(int lanes = 1) {
  return {Type::Float8E4M3, 8, lanes};
}
constexpr Type Float8E5M2(int lanes = 1) {
  return {Type::Float8E5M2, 8, lanes};
}
constexpr Type Bool(int lanes = 1) {
  return UInt(1, lanes);
}
constexpr Type Handle(int lanes = 1) {
  return {Type::Handle, 64, lanes};
}

template <class T>
constexpr Type type_of() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, bool>) {
    return Bool();
  } else if constexpr (std::is_same_v<Plain, float16_t>) {
    return Float(16);
  } else if constexpr (std::is_same_v<Plain, bfloat16_t>) {
    return BFloat(16);
  } else if constexpr (std::is_same_v<Plain, float8_e4m3_t>) {
    return Float8E4M3();
  } else if constexpr (std::is_same_v<Plain, float8_e5m2_t>) {
    return Float8E5M2();
  } else if constexpr (std::is_pointer_v<Plain>) {
    return Handle();
  } else if constexpr (std::is_floating_point_v<Plain>) {
    return Float(8 * sizeof(Plain));
  } else {
    static_assert(std::is_integral_v<Plain>, "Sylvite has no type for this C++ type");
    return {std::is_signed_v<Plain> ? Type::Int : Type::UInt, 8 * sizeof(Plain)};
  }
}

/// Prints as `uint8`, `bfloat16`, `bool` or `float32x4`.
std::ostream &operator<<(std::ostream &stream, const Type &type);

} // namespace sylvite
