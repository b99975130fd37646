// Lets PTX use an instruction that the oldest supported driver lacks. Its line ends in a comment with the ones that
// can take its place, and the runtime puts those there for such a driver.
#pragma once

#include <string>
#include <string_view>

namespace sylvite {

/// PTX 8.1 came with this driver, as cuDriverGetVersion counts.
inline constexpr int driver_of_ptx_8_1 = 12010;
inline constexpr std::string_view before_ptx_8_1 = " // Before PTX 8.1: ";

inline std::string as_ptx_8_0(std::string_view ptx) {
  std::string older;
  for (size_t mark = 0; (mark = ptx.find(before_ptx_8_1)) != std::string_view::npos;) {
    older += ptx.substr(0, ptx.rfind('\n', mark) + 1);
    ptx.remove_prefix(mark + before_ptx_8_1.size());
  }
  const bool has_changed = !older.empty();
  older += ptx;
  constexpr std::string_view version = ".version 8.1";
  if (const size_t place = older.find(version); has_changed && place != std::string::npos) {
    older[place + version.size() - 1] = '0';
  }
  return older;
}

} // namespace sylvite
