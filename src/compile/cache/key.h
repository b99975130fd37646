// A digest of everything that the result of a compile depends on, but for the compiler's own build.
#pragma once

#include "compile/cache/folder.h"
#include "compile/compile.h"

namespace sylvite::ir {

struct CacheKey {
  Digest digest;
  /// Such as `f$12`, in order of first use. Where it is safe, the digest has their places here and not their numbers.
  std::vector<std::string> generated_names;
};

/// Nothing if the result depends on the user's own placement function.
std::optional<CacheKey> cache_key(const CompileRequest &request);

} // namespace sylvite::ir
