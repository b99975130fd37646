// What a caller can replace in a pipeline that is compiled just in time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

struct sylvite_trace_event_t;

namespace sylvite {

class Func;
class Pipeline;
struct JITUserContext;

/// A null handler means the default.
struct JITHandlers {
  using Task = int (*)(JITUserContext *context, int index, uint8_t *closure);

  void (*custom_print)(JITUserContext *context, const char *text) = nullptr;
  /// Gets the message of a failed call, which then returns instead of throwing.
  void (*custom_error)(JITUserContext *context, const char *message) = nullptr;
  /// For the pipeline's host temporaries. Set both or neither.
  void *(*custom_malloc)(JITUserContext *context, size_t bytes) = nullptr;
  void (*custom_free)(JITUserContext *context, void *pointer) = nullptr;
  /// Gets each event of the traced Funcs, and returns the id that later events name as their parent.
  int32_t (*custom_trace)(JITUserContext *context, const sylvite_trace_event_t *event) = nullptr;
  /// Runs a parallel loop in place of the thread pool, or stands between the pool and each iteration.
  int (*custom_do_par_for)(JITUserContext *context, Task task, int min, int extent, uint8_t *closure) = nullptr;
  int (*custom_do_task)(JITUserContext *context, Task task, int index, uint8_t *closure) = nullptr;
  /// These give a call its CUcontext and its CUstream, and hear when it is done with them. They return 0 on success.
  int32_t (*custom_cuda_acquire_context)(JITUserContext *context, void **cuda_context, bool create) = nullptr;
  int32_t (*custom_cuda_release_context)(JITUserContext *context) = nullptr;
  int32_t (*custom_cuda_get_stream)(JITUserContext *context, void *cuda_context, void **stream) = nullptr;
};

/// Passed to one call, and on to its handlers. Derive from it to carry data of your own.
struct JITUserContext {
  /// These take precedence over the pipeline's.
  JITHandlers handlers;
  /// A CUstream or cudaStream_t of the current CUDA context; null for the default stream.
  void *stream = nullptr;
};

/// Sets the handlers for calls whose context and pipeline have none, and returns the previous ones.
JITHandlers set_default_jit_handlers(const JITHandlers &handlers);

/// A C function for a pipeline to call, or another pipeline as an extern stage.
struct JITExtern {
  template <class Function>
    requires std::is_function_v<Function>
  JITExtern(Function *function) : address(reinterpret_cast<void *>(function)) {}

  /// The stage passes the arguments of `infer_arguments`, in that order.
  explicit JITExtern(const Pipeline &stage);
  explicit JITExtern(const Func &stage);

  /// Only one of these is set.
  void *address = nullptr;
  std::shared_ptr<Pipeline> pipeline;
};

} // namespace sylvite
