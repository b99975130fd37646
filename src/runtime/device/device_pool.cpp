#include "runtime/device/device_pool.h"

#include "runtime/call/failure.h"

#include <algorithm>
#include <map>

namespace sylvite::runtime {
namespace {

constexpr int malloc_failed = sylvite_error_code_device_malloc_failed;

/// A pool belongs to its GPU and outlives any context, so it is never destroyed. The GPU's default pool would not do:
/// its settings are the program's.
CUmemoryPool pool_of(DeviceContext &context) {
  if (CUmemoryPool known = context.pool.load()) {
    return known;
  }
  static std::mutex mutex;
  static auto *pools = new std::map<CUdevice, CUmemoryPool>;
  const std::lock_guard lock(mutex);
  CUmemoryPool &pool = (*pools)[context.device];
  if (!pool) {
    CUmemPoolProps properties{}; // NOLINT(bugprone-invalid-enum-default-initialization): they are set below.
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = context.device;
    check(driver().cuMemPoolCreate(&pool, &properties), malloc_failed, "create a pool for temporaries");
  }
  // By default a pool gives its memory back at every wait.
  cuuint64_t kept_bytes = UINT64_MAX;
  check(driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes), malloc_failed,
        "set up the pool for temporaries");
  context.pool = pool;
  return pool;
}

void check_allocation(CUresult result, size_t bytes, const char *name) {
  if (result != CUDA_SUCCESS) {
    check(result, malloc_failed, format("allocate %zu bytes of device memory for", bytes).c_str(), name);
  }
}

/// compute-sanitizer takes an asynchronous copy of a row's last few bytes to read all 16.
size_t in_whole_accesses(size_t bytes) {
  return (std::max<size_t>(bytes, 1) + 15) / 16 * 16;
}

} // namespace

CUdeviceptr allocate_on_device(DeviceContext &context, size_t bytes, const char *name) {
  const RelaxedCapture relaxed;
  CUdeviceptr address = 0;
  const size_t request = in_whole_accesses(bytes);
  CUresult result = driver().cuMemAlloc(&address, request);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && context.pool) {
    empty_pool(context);
    result = driver().cuMemAlloc(&address, request);
  }
  check_allocation(result, bytes, name);
  return address;
}

CUresult free_on_device(CUdeviceptr address) {
  const RelaxedCapture relaxed;
  return driver().cuMemFree(address);
}

CUdeviceptr allocate_from_pool(DeviceContext &context, CUstream stream, size_t bytes, const char *name) {
  const RelaxedCapture relaxed;
  CUdeviceptr address = 0;
  check_allocation(driver().cuMemAllocFromPoolAsync(&address, in_whole_accesses(bytes), pool_of(context), stream),
                   bytes, name);
  return address;
}

void return_to_pool(CUdeviceptr address, CUstream stream) {
  const RelaxedCapture relaxed;
  // It fails only in a broken context, which the next driver call reports.
  driver().cuMemFreeAsync(address, stream);
}

void empty_pool(DeviceContext &context) {
  const RelaxedCapture relaxed;
  context.synchronize();
  check(driver().cuMemPoolTrimTo(pool_of(context), 0), sylvite_error_code_device_free_failed,
        "free the pooled temporaries");
}

} // namespace sylvite::runtime
