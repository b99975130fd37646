// Names may hold any bytes, but messages and generated code pass them on as C strings.
#pragma once

#include <algorithm>
#include <string>

namespace sylvite::ir {

/// With a space for each NUL, which would cut it short.
inline std::string as_c_string(std::string text) {
  std::ranges::replace(text, '\0', ' ');
  return text;
}

} // namespace sylvite::ir
