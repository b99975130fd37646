#include "runtime/call/failure.h"

#include <cstdio>
#include <cstring>
#include <new>

#include "tables/float_formats.h"

namespace sylvite::runtime {
namespace {

// Not a std::string: static destructors, which run after a thread's own, may still fail.
thread_local char last_error[4096];

} // namespace

std::string format_list(const char *pattern, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  const int length = std::vsnprintf(nullptr, 0, pattern, again);
  va_end(again);
  std::string text(length < 0 ? 0 : length, '\0');
  std::vsnprintf(text.data(), text.size() + 1, pattern, arguments);
  return text;
}

std::string format(const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  std::string text = format_list(pattern, arguments);
  va_end(arguments);
  return text;
}

std::string type_name(sylvite_type_t type) {
  if (type == sylvite_type_of<bool>()) {
    return "bool";
  }
  if (const ir::FloatFormat *real = ir::float_format(Type(type.code, type.bits))) {
    return real->name;
  }
  constexpr const char *names[] = {"int", "uint", "float", "handle", "bfloat"};
  if (type.code > sylvite_type_bfloat) {
    return format("an unknown type (code %d, %d bits)", type.code, type.bits);
  }
  return format("%s%d", names[type.code], type.bits);
}

void fail(int code, const char *pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  const std::string message = format_list(pattern, arguments);
  va_end(arguments);
  throw RuntimeError(message, code);
}

void set_last_error(const char *message) {
  // A long one loses its middle, since the cause may come after a long name.
  constexpr int kept = sizeof(last_error) / 2 - 4;
  if (const size_t length = std::strlen(message); length >= sizeof(last_error)) {
    std::snprintf(last_error, sizeof(last_error), "%.*s ... %s", kept, message, message + length - kept);
  } else {
    std::snprintf(last_error, sizeof(last_error), "%s", message);
  }
}

int record_current_exception() {
  try {
    throw;
  } catch (const RuntimeError &error) {
    set_last_error(error.what());
    return error.code();
  } catch (const std::bad_alloc &) {
    set_last_error("Out of host memory.");
    return sylvite_error_code_out_of_memory;
  } catch (const std::exception &error) {
    set_last_error(error.what());
    return sylvite_error_code_generic_error;
  }
}

} // namespace sylvite::runtime

const char *sylvite_last_error() {
  return sylvite::runtime::last_error;
}
