// For tests that call the driver, or the runtime's C functions, themselves.
#pragma once

#include "runtime/device/driver.h"

#include <dlfcn.h>

#define TEST_QUOTE(text) #text
#define TEST_SYMBOL_OF(function) TEST_QUOTE(function)
/// A driver function that the runtime itself does not use.
#define DRIVER_FUNCTION(function)                                                                                      \
  reinterpret_cast<decltype(&::function)>(                                                                             \
      dlsym(sylvite::runtime::driver().library, TEST_SYMBOL_OF(function))) /* NOLINT(bugprone-macro-parentheses) */

/// Returns a nonzero code at once, as generated code does.
#define TRY(expression)                                                                                                \
  if (const int code_of_step = (expression); code_of_step != 0)                                                        \
  return code_of_step

namespace sylvite::test {

using runtime::driver;

} // namespace sylvite::test
