#include "arrays/scalars.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "bindings.h"
#include "tables/float_formats.h"

namespace sylvite::python {
namespace {

static_assert(std::endian::native == std::endian::little);

[[noreturn]] void overflow(Type type, nb::handle number, const std::string &what) {
  PyErr_Format(PyExc_OverflowError, "%s is a %s, which cannot hold %S.", what.c_str(), to_text(type).c_str(),
               number.ptr());
  throw nb::python_error();
}

double real_at(Type type, uint64_t bits) {
  return ir::float_format(type)->from_bits(bits);
}

uint64_t real_bits(Type type, double value) {
  return ir::float_format(type)->to_bits(value);
}

} // namespace

uint64_t to_scalar(Type type, nb::handle number, const std::string &what) {
  if (type.is_float() && is_real(number)) {
    double value = 0;
    if (!nb::try_cast(number, value) ||
        (std::isfinite(value) && !std::isfinite(real_at(type, real_bits(type, value))))) {
      overflow(type, number, what);
    }
    return real_bits(type, value);
  }
  if (type.is_bool() && is_truth_value(number)) {
    return nb::bool_(number) ? 1 : 0;
  }
  if (type.is_float() || !is_integer(number)) {
    throw nb::type_error((what + " is a " + to_text(type) + ", but was given a " + class_name(number) + ".").c_str());
  }
  if (int64_t value = 0; type.is_int() && nb::try_cast(number, value) && type.can_represent(value)) {
    return value;
  }
  if (uint64_t value = 0; nb::try_cast(number, value) && (type.is_handle() || type.can_represent(value))) {
    return value;
  }
  overflow(type, number, what);
}

Any from_scalar(Type type, const void *address) {
  uint64_t bits = 0;
  std::memcpy(&bits, address, type.bytes());
  if (type == Float(64)) {
    // It is a Python float too, but keeps its precision in an Expr.
    return nb::borrow<Any>(nb::module_::import_("numpy").attr("float64")(real_at(type, bits)));
  }
  const int unused = 64 - type.bits();
  return nb::borrow<Any>(type.is_float()  ? nb::cast(real_at(type, bits))
                         : type.is_bool() ? nb::cast(bits != 0)
                         : type.is_int()  ? nb::cast(static_cast<int64_t>(bits << unused) >> unused)
                                          : nb::cast(bits));
}

} // namespace sylvite::python
