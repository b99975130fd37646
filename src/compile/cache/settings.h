// Whether there is a compile cache, and where. This also defines most of sylvite/cache.h.
#pragma once

#include <memory>

#include "compile/cache/folder.h"

namespace sylvite::ir {

/// Makes the folder if need be. Null if compiles are not to use the cache.
std::unique_ptr<CacheFolder> open_cache();

/// The linker's digest of the file that holds the compiler. Empty if it has none.
const std::string &build_id();

} // namespace sylvite::ir
