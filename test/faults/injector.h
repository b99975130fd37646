// Stands between Sylvite and both the driver and the host's allocator, to make one of their calls fail and to count
// what has not been given back.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

namespace sylvite::test {

enum class Fault {
  None,
  DriverError,  ///< One call fails.
  DeviceMemory, ///< One function is out of memory from then on.
  HostOnce,     ///< One host allocation fails.
  HostMemory,   ///< Every host allocation fails from then on.
};

/// Wraps the driver's functions and the pipelines' allocator for the rest of the process.
void install_injector();

/// Runs `body` with the fault planted after `skipped` chances. Returns the name of the function that failed, or "".
std::string_view inject(Fault fault, int skipped, const std::function<void()> &body);

/// How many allocations, modules, events and so on are held now, by kind.
std::map<std::string, long> held_resources();

/// The driver functions in the runtime's table that nothing has called through the injector.
std::set<std::string> uncalled_functions();

/// For Buffer::allocate.
void *counted_malloc(size_t bytes);
void counted_free(void *pointer);

/// While one lives, this thread's host allocations neither fail nor count: they are the simulator's or the test's.
class Unwatched {
public:
  Unwatched();
  ~Unwatched();
  Unwatched(const Unwatched &) = delete;
  Unwatched &operator=(const Unwatched &) = delete;
};

/// While one lives, entering a context and waiting for a stream do not fail. Nothing can be freed without those.
class Releasing {
public:
  Releasing();
  ~Releasing();
  Releasing(const Releasing &) = delete;
  Releasing &operator=(const Releasing &) = delete;
};

} // namespace sylvite::test
