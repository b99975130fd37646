// Python numbers as values of a Type, in the layout of that C type.
#pragma once

#include "casters.h"

namespace sylvite::python {

/// The value is in the first bytes. Raises TypeError or OverflowError, naming `what`, if the type cannot hold it.
uint64_t to_scalar(Type type, nb::handle number, const std::string &what);
Any from_scalar(Type type, const void *address);

} // namespace sylvite::python
