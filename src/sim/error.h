// How the simulator fails: an exception that the Driver API layer turns into a code and a message.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace sylvite::sim {

class Error : public std::runtime_error {
public:
  Error(CUresult code, const std::string &message) : std::runtime_error(message), code_(code) {}
  CUresult code() const { return code_; }

private:
  CUresult code_;
};

inline void append_text(std::string &to, std::string_view part) {
  to += part;
}

template <class Number>
  requires std::is_integral_v<Number>
void append_text(std::string &to, Number part) {
  to += std::to_string(part);
}

/// Joins strings and integers.
template <class... Parts>
std::string text(const Parts &...parts) {
  std::string result;
  (append_text(result, parts), ...);
  return result;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(CUresult code, const Parts &...parts) {
  throw Error(code, text(parts...));
}

inline std::string hex(uint64_t value) {
  std::string digits;
  do {
    digits.insert(digits.begin(), "0123456789abcdef"[value % 16]);
    value /= 16;
  } while (value != 0);
  return "0x" + digits;
}

inline std::string quote(std::string_view name) {
  return text("\"", name, "\"");
}

} // namespace sylvite::sim
