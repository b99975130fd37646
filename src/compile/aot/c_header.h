// The C source that goes with an ahead-of-time function.
#pragma once

#include "compile/aot/library.h"

namespace sylvite::ir {

/// Why a C function cannot have this name; empty if it can.
std::string function_name_fault(const std::string &name);

/// Such as "blurred: output buffer of uint8, 2 dimensions".
std::string describe(const Argument &argument);

/// For C and C++. Arguments are named only in comments, so that no keyword or macro can break it.
std::string c_header(const Signature &signature);

/// C++ that passes the function to sylvite_register_argv_and_metadata before main.
std::string registration_source(const Signature &signature);

} // namespace sylvite::ir
