#include "runtime/device/device_context.h"

#include "runtime/call/failure.h"

#include <atomic>
#include <memory>
#include <mutex>

namespace sylvite::runtime {
namespace {

// Newest first. It only grows, so readers need no lock.
std::atomic<DeviceContext *> known_contexts{nullptr};
std::atomic<DeviceContext *> primary_context{nullptr};
std::mutex contexts_mutex;

DeviceLimits query_limits(CUdevice device) {
  const auto get = [device](CUdevice_attribute attribute) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, attribute, device), device_error, "query the GPU's limits");
    return value;
  };
  return {
      .compute_capability =
          10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .sm_count = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .threads_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .shared_bytes_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .block = {get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
      .grid = {get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
               get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
  };
}

DeviceContext *find_known(unsigned long long id) {
  DeviceContext *context = known_contexts.load();
  while (context && context->id != id) {
    context = context->next;
  }
  return context;
}

/// After cudaDeviceReset() the primary context is still current, but dead until somebody retains it.
void restart_primary_context() {
  CUdevice device = 0;
  CUcontext primary = nullptr;
  if (driver().cuCtxGetDevice(&device) == CUDA_SUCCESS) {
    check(driver().cuDevicePrimaryCtxRetain(&primary, device), device_error, "restart the GPU's primary context");
  }
}

/// Gives 0 for an address that is in no allocation. It needs no current context.
CUresult identify_allocation(void *address, unsigned long long &id) {
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
  void *destination = &id;
  id = 0;
  return driver().cuPointerGetAttributes(1, &attribute, &destination, reinterpret_cast<CUdeviceptr>(address));
}

void plant_witness(DeviceContext &context) {
  const RelaxedCapture relaxed;
  check(driver().cuMemHostAlloc(&context.witness, 1, CU_MEMHOSTALLOC_DEVICEMAP), device_error,
        "allocate pinned memory in the CUDA context");
  const CUresult result = identify_allocation(context.witness, context.witness_id);
  if (result != CUDA_SUCCESS) {
    driver().cuMemFreeHost(context.witness);
  }
  check(result, device_error, "identify pinned memory");
}

/// `handle` must be the current context.
DeviceContext &describe_current(CUcontext handle) {
  unsigned long long id = 0;
  CUresult result = driver().cuCtxGetId(nullptr, &id);
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED) [[unlikely]] {
    restart_primary_context();
    result = driver().cuCtxGetId(nullptr, &id);
  }
  check(result, device_error, "identify the current CUDA context");
  if (DeviceContext *known = find_known(id)) [[likely]] {
    return *known;
  }
  const std::lock_guard lock(contexts_mutex);
  if (DeviceContext *known = find_known(id)) {
    return *known;
  }
  auto context = std::make_unique<DeviceContext>();
  context->handle = handle;
  context->id = id;
  check(driver().cuCtxGetDevice(&context->device), device_error, "find the current CUDA context's GPU");
  context->limits = query_limits(context->device);
  plant_witness(*context);
  context->next = known_contexts.load();
  known_contexts.store(context.get());
  return *context.release();
}

CUcontext current_handle() {
  CUcontext handle = nullptr;
  check(driver().cuCtxGetCurrent(&handle), device_error, "find the current CUDA context");
  return handle;
}

} // namespace

CUresult DeviceContext::status() const {
  unsigned long long present_id = 0;
  const CUresult result = identify_allocation(witness, present_id);
  return result == CUDA_SUCCESS && present_id != witness_id ? CUDA_ERROR_CONTEXT_IS_DESTROYED : result;
}

void DeviceContext::require_contents(int code, const char *name) const {
  const CUresult result = status();
  if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    fail(code,
         "The device memory of %s was in a CUDA context that has been destroyed. Call copy_to_host() and device_free() "
         "before that.",
         name);
  }
  check(result, code, "reach the device memory of", name);
}

void DeviceContext::synchronize() {
  // Taken first, since a module that is retired during the wait may have later kernels.
  std::list<CUmodule> finished;
  {
    const std::lock_guard lock(mutex_);
    finished.swap(retired_);
  }
  if (const CUresult result = driver().cuCtxSynchronize(); result != CUDA_SUCCESS) {
    const std::lock_guard lock(mutex_);
    retired_.splice(retired_.end(), finished);
    check(result, sylvite_error_code_device_sync_failed, "wait for the GPU");
  }
  for (CUmodule module : finished) {
    const RelaxedCapture relaxed;
    driver().cuModuleUnload(module);
  }
}

void DeviceContext::retire(CUmodule module) {
  const std::lock_guard lock(mutex_);
  retired_.push_back(module);
}

size_t DeviceContext::retired_count() {
  const std::lock_guard lock(mutex_);
  return retired_.size();
}

ContextScope::~ContextScope() {
  if (pushed_) {
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }
}

void ContextScope::push(CUcontext handle) {
  if (!pushed_) {
    check(driver().cuCtxPushCurrent(handle), device_error, "enter a CUDA context");
    pushed_ = true;
  }
}

void ContextScope::enter(const DeviceContext &context) {
  if (current_handle() != context.handle) {
    push(context.handle);
  }
}

DeviceContext &ContextScope::enter(CUcontext handle) {
  if (current_handle() != handle) {
    push(handle);
  }
  return describe_current(handle);
}

DeviceContext &ContextScope::enter_default() {
  if (CUcontext handle = current_handle()) {
    return describe_current(handle);
  }
  // The program may have reset the device since the primary context was last used. The handle is good, being retained.
  DeviceContext *primary = primary_context.load();
  unsigned long long id = 0;
  if (primary && driver().cuCtxGetId(primary->handle, &id) == CUDA_SUCCESS && id == primary->id) {
    push(primary->handle);
    return *primary;
  }
  // Never released: that would destroy the device memory of Buffers that live until the process exits.
  CUdevice device = 0;
  CUcontext handle = nullptr;
  check(driver().cuDeviceGet(&device, 0), device_error, "find a GPU");
  check(driver().cuDevicePrimaryCtxRetain(&handle, device), device_error, "start the GPU's primary context");
  push(handle);
  primary = &describe_current(handle);
  primary_context.store(primary);
  return *primary;
}

} // namespace sylvite::runtime
