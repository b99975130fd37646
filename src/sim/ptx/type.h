// PTX's types and state spaces.
#pragma once

#include "sim/floats.h"

#include <cstdint>
#include <optional>
#include <string_view>

namespace sylvite::sim {

enum class Space : uint8_t { Generic, Global, Shared, Local, Constant, Parameter, Register };

struct Type {
  enum Kind : uint8_t { Bits, Unsigned, Signed, Float, BFloat, TFloat, E4M3, Predicate };

  Kind kind = Bits;
  uint8_t bits = 0;  // Of one element.
  uint8_t count = 1; // 2 for packed types, such as f16x2.

  bool operator==(const Type &) const = default;
  constexpr uint32_t bytes() const { return bits * count / 8; }
  constexpr bool is_integer() const { return kind <= Signed; }
  constexpr bool is_signed() const { return kind == Signed; }
  constexpr bool is_float() const { return kind >= Float && kind <= E4M3; }

  /// Registers hold 64 bits, of which those above the type's are arbitrary. These two drop them.
  constexpr uint64_t truncate(uint64_t value) const { return value << (64 - bits) >> (64 - bits); }
  constexpr uint64_t extend(uint64_t value) const {
    return is_signed() ? static_cast<int64_t>(value << (64 - bits)) >> (64 - bits) : truncate(value);
  }
  constexpr bool less(uint64_t a, uint64_t b) const {
    const uint64_t flip = is_signed() ? uint64_t{1} << 63 : 0;
    return ((a << (64 - bits)) ^ flip) < ((b << (64 - bits)) ^ flip);
  }

  constexpr FloatFormat format() const {
    if (kind != Float) {
      return kind == BFloat ? bfloat_format : kind == E4M3 ? e4m3_format : tfloat_format;
    }
    return bits == 8 ? e5m2_format : bits == 16 ? half_format : bits == 32 ? single_format : double_format;
  }
};

constexpr Type b32{Type::Bits, 32}, b64{Type::Bits, 64}, s32{Type::Signed, 32}, f32{Type::Float, 32},
    f64{Type::Float, 64}, predicate_type{Type::Predicate, 1};

/// Both take a name without its dot.
std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

} // namespace sylvite::sim
