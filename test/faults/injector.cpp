#include "faults/injector.h"

#include "runtime/device/driver.h"
#include "sylvite/runtime/abi.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace sylvite::test {
namespace {

using runtime::Driver;

std::atomic<Fault> planted{Fault::None};
std::atomic<int> chances_left{0};
std::atomic<const char *> culprit{nullptr};
std::atomic<long> host_blocks{0};
thread_local int unwatched_depth = 0, releasing_depth = 0;

bool strikes(const char *function, bool persists) {
  if (chances_left-- == 0) {
    culprit = function;
    return true;
  }
  return persists && culprit == function;
}

bool host_fails() {
  const Fault fault = planted;
  return unwatched_depth == 0 && (fault == Fault::HostOnce || fault == Fault::HostMemory) &&
         strikes("host allocation", fault == Fault::HostMemory);
}

CUresult driver_fault(const char *function) {
  const std::string_view name = function;
  const bool is_context = name.starts_with("cuCtx") || name == "cuPointerGetAttributes";
  // The runtime asks for a name only once something else has failed.
  if (name == "cuGetErrorName" || ((is_context || name.starts_with("cuStream")) && releasing_depth > 0)) {
    return CUDA_SUCCESS;
  }
  if (planted == Fault::DriverError && strikes(function, false)) {
    return CUDA_ERROR_UNKNOWN;
  }
  return planted == Fault::DeviceMemory && !is_context && strikes(function, true) ? CUDA_ERROR_OUT_OF_MEMORY
                                                                                  : CUDA_SUCCESS;
}

/// If one of these truly failed, nobody could avoid a leak. So they do their work and then claim to have failed.
bool gives_back(std::string_view name) {
  return name.starts_with("cuMemFree") || name.ends_with("Destroy") || name == "cuModuleUnload" ||
         name == "cuCtxPopCurrent";
}

template <auto Member>
struct Wrapped {
  static void install(const char *function) {
    name = function;
    original = runtime::driver().*Member;
    runtime::driver().*Member = &call;
  }

  template <typename... Arguments>
  static CUresult call(Arguments... arguments) {
    const Unwatched unwatched;
    is_called = true;
    const CUresult fault = driver_fault(name);
    if (fault != CUDA_SUCCESS && !gives_back(name)) {
      return fault;
    }
    const CUresult result = original(arguments...);
    successes += result == CUDA_SUCCESS ? 1 : 0;
    return fault != CUDA_SUCCESS ? fault : result;
  }

  static inline const char *name;
  static inline std::remove_reference_t<decltype(runtime::driver().*Member)> original;
  static inline std::atomic<long> successes;
  static inline std::atomic<bool> is_called;
};

template <auto Take, auto Give>
long balance() {
  return Wrapped<Take>::successes - Wrapped<Give>::successes;
}

} // namespace

void install_injector() {
  if (Wrapped<&Driver::cuInit>::name) {
    return;
  }
#define WRAP(function) Wrapped<&Driver::function>::install(#function);
  SYLVITE_DRIVER_FUNCTIONS(WRAP)
  sylvite_set_custom_malloc([](void *, size_t bytes) { return counted_malloc(bytes); });
  sylvite_set_custom_free([](void *, void *pointer) { counted_free(pointer); });
}

std::set<std::string> uncalled_functions() {
  std::set<std::string> names;
#define NOTE_IF_UNCALLED(function)                                                                                     \
  if (!Wrapped<&Driver::function>::is_called) {                                                                        \
    names.insert(#function);                                                                                           \
  }
  SYLVITE_DRIVER_FUNCTIONS(NOTE_IF_UNCALLED)
  return names;
}

std::string_view inject(Fault fault, int skipped, const std::function<void()> &body) {
  culprit = nullptr;
  chances_left = skipped;
  planted = fault;
  body();
  planted = Fault::None;
  return culprit ? culprit.load() : "";
}

std::map<std::string, long> held_resources() {
  return {{"host blocks", host_blocks.load()},
          {"device blocks", balance<&Driver::cuMemAlloc, &Driver::cuMemFree>()},
          {"temporaries", balance<&Driver::cuMemAllocFromPoolAsync, &Driver::cuMemFreeAsync>()},
          {"pinned blocks", balance<&Driver::cuMemHostAlloc, &Driver::cuMemFreeHost>()},
          {"modules", balance<&Driver::cuModuleLoadDataEx, &Driver::cuModuleUnload>()},
          {"events", balance<&Driver::cuEventCreate, &Driver::cuEventDestroy>()},
          {"links", balance<&Driver::cuLinkCreate, &Driver::cuLinkDestroy>()},
          {"entered contexts", balance<&Driver::cuCtxPushCurrent, &Driver::cuCtxPopCurrent>()}};
}

void *counted_malloc(size_t bytes) {
  void *pointer = nullptr;
  if (host_fails() || posix_memalign(&pointer, 64, bytes) != 0) {
    return nullptr;
  }
  host_blocks += unwatched_depth == 0 ? 1 : 0;
  return pointer;
}

void counted_free(void *pointer) {
  host_blocks -= pointer && unwatched_depth == 0 ? 1 : 0;
  std::free(pointer);
}

Unwatched::Unwatched() {
  unwatched_depth++;
}
Unwatched::~Unwatched() {
  unwatched_depth--;
}
Releasing::Releasing() {
  releasing_depth++;
}
Releasing::~Releasing() {
  releasing_depth--;
}

} // namespace sylvite::test

void *operator new(size_t bytes, const std::nothrow_t & /*unused*/) noexcept {
  return sylvite::test::counted_malloc(bytes);
}
void *operator new(size_t bytes) {
  void *pointer = sylvite::test::counted_malloc(bytes);
  return pointer ? pointer : throw std::bad_alloc();
}
void *operator new[](size_t bytes) {
  return operator new(bytes);
}
void operator delete(void *pointer) noexcept {
  sylvite::test::counted_free(pointer);
}
void operator delete(void *pointer, size_t /*bytes*/) noexcept {
  operator delete(pointer);
}
void operator delete[](void *pointer) noexcept {
  operator delete(pointer);
}
void operator delete[](void *pointer, size_t /*bytes*/) noexcept {
  operator delete(pointer);
}
