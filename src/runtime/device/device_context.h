// What the runtime keeps for each CUDA context, and how it enters one.
#pragma once

#include "runtime/device/driver.h"

#include <atomic>
#include <list>
#include <mutex>

namespace sylvite::runtime {

struct DeviceLimits {
  int compute_capability = 0;
  int sm_count = 0;
  int threads_per_block = 0;
  int shared_bytes_per_block = 0;
  int block[3] = {};
  int grid[3] = {};
};

/// Never destroyed, so that a pointer to one stays valid even after its CUDA context has gone.
struct DeviceContext {
  CUcontext handle = nullptr;
  unsigned long long id = 0; ///< Unlike a handle, never reused.
  CUdevice device = 0;
  DeviceLimits limits;
  /// Pinned memory that is freed along with the context, and the driver's id for it. A destroyed context's handle must
  /// not be passed to the driver, but any address may be asked about.
  void *witness = nullptr;
  unsigned long long witness_id = 0;
  /// Its GPU's pool of temporaries, once it has needed one.
  std::atomic<CUmemoryPool> pool{nullptr};
  DeviceContext *next = nullptr;

  /// False once the context has been destroyed, in a forked child, and when the driver has shut down at exit.
  bool is_alive() const { return status() == CUDA_SUCCESS; }
  /// Throws unless it is alive, and so still holds the device memory of `name`.
  void require_contents(int code, const char *name) const;
  /// Whether it is known to be gone, and not merely out of reach.
  bool is_destroyed() const { return status() == CUDA_ERROR_CONTEXT_IS_DESTROYED; }

  // These need it to be current.

  /// Waits for all its work, which spoils any graph capture under way in it.
  void synchronize();
  /// Unloads a module whose kernels may still be running, after the next wait for all work.
  void retire(CUmodule module);
  size_t retired_count();

private:
  CUresult status() const;

  std::mutex mutex_;
  std::list<CUmodule> retired_;
};

/// Makes a CUDA context current, and on destruction restores the one that was.
class ContextScope {
public:
  ContextScope() = default;
  explicit ContextScope(const DeviceContext &context) { enter(context); }
  ~ContextScope();
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;

  void enter(const DeviceContext &context);
  DeviceContext &enter(CUcontext handle);
  /// Enters the thread's current context, or if it has none, the first GPU's primary context.
  DeviceContext &enter_default();

private:
  void push(CUcontext handle);

  bool pushed_ = false;
};

} // namespace sylvite::runtime
