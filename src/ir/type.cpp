#include "sylvite/type.h"

#include <cmath>
#include <ostream>

#include "ir/build.h"
#include "tables/float_formats.h"

namespace sylvite {

namespace {

int magnitude_bits(Type type) {
  return type.is_int() ? type.bits() - 1 : type.bits();
}

} // namespace

bool Type::can_represent(Type other) const {
  if (*this == other) {
    return true;
  }
  if (lanes() != other.lanes() || is_handle() || other.is_handle()) {
    return false;
  }
  if (is_float()) {
    return other.is_float() ? bits() > other.bits()
                            : ir::float_format(*this)->significand_bits >= magnitude_bits(other);
  }
  return !other.is_float() && (is_int() || other.is_uint()) && magnitude_bits(*this) >= magnitude_bits(other);
}

bool Type::can_represent(uint64_t value) const {
  if (is_float()) {
    auto rounded = static_cast<double>(value);
    return rounded < 0x1p64 && static_cast<uint64_t>(rounded) == value && can_represent(rounded);
  }
  return !is_handle() && (magnitude_bits(*this) == 64 || value >> magnitude_bits(*this) == 0);
}

bool Type::can_represent(int64_t value) const {
  auto bits = static_cast<uint64_t>(value);
  if (value >= 0) {
    return can_represent(bits);
  }
  return is_float() ? can_represent(0 - bits) : is_int() && can_represent(~bits);
}

bool Type::can_represent(double value) const {
  if (is_float()) {
    return std::isnan(value) || ir::as_float(ir::float_constant(element_of(), value)) == value;
  }
  if (value != std::trunc(value) || value < -0x1p63 || value >= 0x1p64) {
    return false;
  }
  return value < 0 ? can_represent(static_cast<int64_t>(value)) : can_represent(static_cast<uint64_t>(value));
}

std::ostream &operator<<(std::ostream &stream, const Type &type) {
  static constexpr const char *kinds[] = {"int", "uint", "float", "handle", "bfloat"};
  if (type.is_bool()) {
    stream << "bool";
  } else if (type.is_handle()) {
    stream << "handle";
  } else if (const ir::FloatFormat *format = ir::float_format(type)) {
    stream << format->name;
  } else {
    stream << (type.code() <= Type::BFloat ? kinds[type.code()] : "unknown") << type.bits();
  }
  return type.lanes() > 1 ? stream << 'x' << type.lanes() : stream;
}

bool Type::is_min(int64_t value) const {
  return is_int() ? value == INT64_MIN >> (64 - bits_) : is_uint() && value == 0;
}

bool Type::is_max(uint64_t value) const {
  return is_int_or_uint() && value == UINT64_MAX >> (64 - bits_ + (is_int() ? 1 : 0));
}

} // namespace sylvite
