// Inside the runtime a failure is a RuntimeError. At the C boundary it becomes a code and this thread's last error.
#pragma once

#include "sylvite/errors.h"
#include "sylvite/runtime/abi.h"

#include <cstdarg>
#include <string>

namespace sylvite::runtime {

inline constexpr int device_error = sylvite_error_code_gpu_device_error;

std::string format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));
std::string format_list(const char *pattern, va_list arguments);

/// "float32", "uint8", "bool".
std::string type_name(sylvite_type_t type);

[[noreturn]] void fail(int code, const char *pattern, ...) __attribute__((format(printf, 2, 3)));

void set_last_error(const char *message);

/// Records the exception being handled as the last error, and returns its code.
int record_current_exception();

/// Runs `body`, and returns 0 or the code of its failure.
template <typename Body>
int guarded(const Body &body) {
  try {
    body();
    return sylvite_error_code_success;
  } catch (const std::exception &) {
    return record_current_exception();
  }
}

} // namespace sylvite::runtime
