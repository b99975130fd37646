// The cache on disk that spares a later process the compile of a pipeline. SYLVITE_CACHE_DIR names its folder,
// SYLVITE_CACHE_SIZE bounds it, and SYLVITE_CACHE=0 turns it off.
#pragma once

#include <cstdint>
#include <string>

namespace sylvite {

/// Turns the cache off, or on again, for this process. It cannot overrule SYLVITE_CACHE=0.
void set_cache_enabled(bool enabled);
/// Whether both the program and the environment allow the cache.
bool cache_enabled();

/// The folder, which need not exist yet. Empty if the environment names none and has no home folder.
std::string cache_directory();
/// Removes the cache's entries, and nothing else in its folder.
void clear_cache();

/// Of this process's compiles. One that does not ask the cache counts as neither.
struct CacheStatistics {
  int64_t hits = 0, misses = 0;
};
CacheStatistics cache_statistics();

} // namespace sylvite
