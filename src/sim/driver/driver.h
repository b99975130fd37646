// The state behind the Driver API, and the wrapper that every entry point runs in.
#pragma once

#include "sim/counts.h"
#include "sim/driver/stream.h"
#include "sim/error.h"
#include "sim/ptx/module.h"

#include <map>
#include <mutex>
#include <optional>

/// Exports a function under a second name. Clients built for per-thread default streams ask for these.
#define SYLVITE_SIM_ALIAS(name, suffix)                                                                                \
  extern "C" decltype(name) name##suffix __attribute__((alias(#name))) // NOLINT(bugprone-macro-parentheses)

namespace sylvite::sim {

uint64_t new_id();

/// Handles are numbers, and only a stream's is ever reused, so a stale one is an error and not a crash.
template <class Handle, class Object>
class Handles {
public:
  Handles(const char *kind, CUresult error) : kind_(kind), error_(error) {}

  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(new_id() << 8);
    objects[handle] = std::move(object);
    return handle;
  }

  std::shared_ptr<Object> get(Handle handle) const {
    const auto found = objects.find(handle);
    if (found == objects.end()) {
      fail(error_, "the ", kind_, " does not exist, or has been destroyed");
    }
    return found->second;
  }

  void remove(Handle handle) {
    get(handle);
    objects.erase(handle);
  }

  std::map<Handle, std::shared_ptr<Object>> objects;

private:
  const char *kind_;
  CUresult error_;
};

struct Context {
  uint64_t id = new_id();
  uint64_t default_stream_id = new_id();
  bool is_active = true; // The primary context keeps its handle while it is not.
};

struct LoadedModule {
  uint64_t context;
  std::shared_ptr<const Module> module;
  std::map<std::string, CUfunction> functions;
  /// Shared with its functions.
  std::shared_ptr<int> queued_launches = std::make_shared<int>(0);
};

struct LoadedFunction {
  uint64_t context;
  std::weak_ptr<const Module> module;
  const Kernel *kernel;
  uint32_t max_dynamic_shared_bytes;
  std::shared_ptr<int> queued_launches;
  int shared_carveout = -1;
};

/// Where a caller wants the message of a failed load or link.
struct ErrorLog {
  char *buffer = nullptr;
  size_t size = 0;
};

/// What a caller sets for a load, a link, or one input of a link.
struct JitOptions {
  ErrorLog log;
  uint32_t max_registers = 0;
};

/// The simulator frees memory at once, so a pool holds none.
struct MemoryPool {};

struct Link {
  JitOptions options;
  Units units;
  std::vector<uint32_t> max_registers; // For each unit, or 0.
  std::string image;
};

struct ThreadState {
  std::vector<CUcontext> contexts;
  std::map<uint64_t, CUstream> own_streams; // For each context.
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::optional<Error> deferred_fault; // From queued work that the current call ran.
  std::string last_error, counts_table;
};

struct Driver {
  ThreadState &thread();
  /// The calling thread's current context, or a given one. Both fail if it is not alive.
  Context &context();
  Context &context(CUcontext handle);

  std::recursive_mutex mutex;
  std::optional<Device> device; // Set by cuInit.
  bool is_quiet = false;
  DeviceMemory memory;
  Counts counts;

  CUcontext primary_context = nullptr;
  int primary_references = 0;
  // Passing a destroyed context is undefined, so the error is not the one that a caller could hope to rely on.
  Handles<CUcontext, Context> contexts{"context", CUDA_ERROR_ILLEGAL_STATE};
  Handles<CUmemoryPool, MemoryPool> pools{"memory pool", CUDA_ERROR_INVALID_VALUE};
  Handles<CUmodule, LoadedModule> modules{"module", CUDA_ERROR_INVALID_HANDLE};
  Handles<CUfunction, LoadedFunction> functions{"function", CUDA_ERROR_INVALID_HANDLE};
  Handles<CUlinkState, Link> links{"link", CUDA_ERROR_INVALID_HANDLE};
  Handles<CUstream, Stream> streams{"stream", CUDA_ERROR_INVALID_HANDLE};
  CUstream destroyed_stream = nullptr; // The handle that the next stream gets.
  CUstream draining_stream = nullptr;  // Where the last one destroyed keeps its queued work.
  Handles<CUevent, Event> events{"event", CUDA_ERROR_INVALID_HANDLE};
  Handles<CUgraph, Graph> graphs{"graph", CUDA_ERROR_INVALID_VALUE};
  Handles<CUgraphExec, Graph> executable_graphs{"executable graph", CUDA_ERROR_INVALID_VALUE};

private:
  std::map<uint64_t, ThreadState> threads_;
};

/// Never destroyed, since clients free memory from their static destructors.
Driver &driver();

enum class Call {
  Normal,
  Query,      // Failing is an answer, so nothing is printed.
  BeforeInit, // Needs no cuInit.
  Cleanup,    // Success leaves the last error as it is.
};

/// Runs the body of an entry point under the driver's lock, and turns its failure into a code and a message.
CUresult api(const std::function<void(Driver &)> &body, Call kind = Call::Normal);

/// Checks a pointer that the caller passed.
template <class T>
T &required(T *pointer) {
  if (!pointer) {
    fail(CUDA_ERROR_INVALID_VALUE, "a required pointer is null");
  }
  return *pointer;
}

} // namespace sylvite::sim
