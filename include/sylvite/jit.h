// What a caller can replace in a pipeline that is compiled just in time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

struct sylvite_trace_event_t;

namespace sylvite {

struct JITUserContext;

/// A null handler means the default.
struct JITHandlers {
  void (*custom_print)(JITUserContext *context, const char *text) = nullptr;
  /// Gets the message of a failed call, which then returns instead of throwing.
  void (*custom_error)(JITUserContext *context, const char *message) = nullptr;
  /// For the pipeline's host temporaries. Set both or neither.
  void *(*custom_malloc)(JITUserContext *context, size_t bytes) = nullptr;
  void (*custom_free)(JITUserContext *context, void *pointer) = nullptr;
  /// Gets each event of the traced Funcs, and returns the id that later events name as their parent.
  int32_t (*custom_trace)(JITUserContext *context, const sylvite_trace_event_t *event) = nullptr;
};

/// Passed to one call, and on to its handlers. Derive from it to carry data of your own.
struct JITUserContext {
  /// These take precedence over the pipeline's.
  JITHandlers handlers;
  /// A CUstream or cudaStream_t of the current CUDA context; null for the default stream.
  void *stream = nullptr;
};

/// A C function for a pipeline to call.
struct JITExtern {
  template <class Function>
    requires std::is_function_v<Function>
  JITExtern(Function *function) : address(reinterpret_cast<void *>(function)) {}

  void *address;
};

} // namespace sylvite
