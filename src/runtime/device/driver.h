// The CUDA driver, or the simulator in its place, opened when first needed.
#pragma once

// A parent project may define this, which would turn the null stream, relied on as the legacy one, into another.
#undef CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <cuda.h>

// cuda.h turns some names into versioned ones, such as cuMemAlloc_v2. Members and symbols follow it.
#define SYLVITE_DRIVER_FUNCTIONS(X)                                                                                    \
  X(cuDriverGetVersion)                                                                                                \
  X(cuInit)                                                                                                            \
  X(cuGetErrorName)                                                                                                    \
  X(cuDeviceGet)                                                                                                       \
  X(cuDeviceGetName)                                                                                                   \
  X(cuDeviceGetAttribute)                                                                                              \
  X(cuDevicePrimaryCtxRetain)                                                                                          \
  X(cuCtxGetCurrent)                                                                                                   \
  X(cuCtxPushCurrent)                                                                                                  \
  X(cuCtxPopCurrent)                                                                                                   \
  X(cuCtxGetDevice)                                                                                                    \
  X(cuCtxGetId)                                                                                                        \
  X(cuCtxSynchronize)                                                                                                  \
  X(cuStreamSynchronize)                                                                                               \
  X(cuStreamGetId)                                                                                                     \
  X(cuStreamIsCapturing)                                                                                               \
  X(cuThreadExchangeStreamCaptureMode)                                                                                 \
  X(cuMemAlloc)                                                                                                        \
  X(cuMemFree)                                                                                                         \
  X(cuMemHostAlloc)                                                                                                    \
  X(cuMemFreeHost)                                                                                                     \
  X(cuMemPoolCreate)                                                                                                   \
  X(cuMemPoolSetAttribute)                                                                                             \
  X(cuMemPoolTrimTo)                                                                                                   \
  X(cuMemAllocFromPoolAsync)                                                                                           \
  X(cuMemFreeAsync)                                                                                                    \
  X(cuPointerGetAttributes)                                                                                            \
  X(cuMemsetD32Async)                                                                                                  \
  X(cuMemcpyHtoDAsync)                                                                                                 \
  X(cuMemcpyDtoHAsync)                                                                                                 \
  X(cuMemcpy2DAsync)                                                                                                   \
  X(cuMemcpyDtoDAsync)                                                                                                 \
  X(cuEventCreate)                                                                                                     \
  X(cuEventRecord)                                                                                                     \
  X(cuEventRecordWithFlags)                                                                                            \
  X(cuEventSynchronize)                                                                                                \
  X(cuEventDestroy)                                                                                                    \
  X(cuStreamWaitEvent)                                                                                                 \
  X(cuLinkCreate)                                                                                                      \
  X(cuLinkAddData)                                                                                                     \
  X(cuLinkComplete)                                                                                                    \
  X(cuLinkDestroy)                                                                                                     \
  X(cuModuleLoadDataEx)                                                                                                \
  X(cuModuleUnload)                                                                                                    \
  X(cuModuleGetFunction)                                                                                               \
  X(cuModuleGetGlobal)                                                                                                 \
  X(cuFuncGetAttribute)                                                                                                \
  X(cuFuncSetAttribute)                                                                                                \
  X(cuTensorMapEncodeTiled)                                                                                            \
  X(cuLaunchKernel)

namespace sylvite::runtime {

struct Driver {
#define SYLVITE_DECLARE(function) decltype(&::function) function = nullptr; // NOLINT(bugprone-macro-parentheses)
  SYLVITE_DRIVER_FUNCTIONS(SYLVITE_DECLARE)
#undef SYLVITE_DECLARE
  const char *(*simulator_error)() = nullptr;
  void *library = nullptr;
  bool is_simulator = false;
};

/// The initialized driver, which is never closed. Throws if there is none, or no GPU.
Driver &driver();
/// Whether anything has used the GPU yet.
bool driver_is_open();

[[noreturn]] void fail_driver_call(CUresult result, int code, const char *action, const char *subject);

/// Throws "Could not <action> <subject>: <the driver's reason>" unless `result` is success.
inline void check(CUresult result, int code, const char *action, const char *subject = nullptr) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    fail_driver_call(result, code, action, subject);
  }
}

/// Lets this thread allocate and free, which would otherwise break any graph capture under way in the process.
class RelaxedCapture {
public:
  RelaxedCapture() : is_relaxed_(exchange()) {}
  ~RelaxedCapture() {
    if (is_relaxed_) {
      exchange();
    }
  }
  RelaxedCapture(const RelaxedCapture &) = delete;
  RelaxedCapture &operator=(const RelaxedCapture &) = delete;

private:
  bool exchange();

  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool is_relaxed_;
};

} // namespace sylvite::runtime
