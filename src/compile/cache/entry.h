// What the cache keeps of a compile. The key names the compiler's build, so the format needs no version.
#pragma once

#include "codegen/codegen.h"

namespace sylvite::ir {

struct CacheEntry {
  /// Those of the compile that made it, as in CacheKey.
  std::vector<std::string> generated_names;
  Code code;
};

std::string encode_entry(const CacheEntry &entry);
/// Nothing unless `encode_entry` gives exactly these bytes for some entry.
std::optional<CacheEntry> decode_entry(std::string_view bytes);

} // namespace sylvite::ir
