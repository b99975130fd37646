// The memory that a pipeline uses between its stages.
#include "runtime/call/temporaries.h"
#include "runtime/buffer/allocation.h"
#include "runtime/device/device_pool.h"

#include <algorithm>

namespace sylvite::runtime {
namespace {

constexpr int cache_line_bytes = 64;

size_t checked_size(const char *name, int64_t bytes) {
  if (bytes < 0) {
    fail(sylvite_error_code_buffer_allocation_too_large, "The size of %s is negative, or too large for 64 bits.", name);
  }
  return std::max<int64_t>(bytes, 1);
}

uint8_t *allocate_host(Call &call, const char *name, size_t bytes, uintptr_t alignment) {
  void *block = sylvite_malloc(call.context(), bytes);
  if (reinterpret_cast<uintptr_t>(block) % alignment != 0) {
    sylvite_free(call.context(), block);
    block = sylvite_malloc(call.context(), bytes + alignment - 1);
  }
  if (!block) {
    fail(sylvite_error_code_out_of_memory, "Could not allocate %zu bytes of host memory for %s.", bytes, name);
  }
  const uintptr_t address = (reinterpret_cast<uintptr_t>(block) + alignment - 1) & ~(alignment - 1);
  call.defer({[](Call &owner, const Call::Cleanup &cleanup) { sylvite_free(owner.context(), cleanup.data); }, address,
              block, nullptr});
  return reinterpret_cast<uint8_t *>(address);
}

} // namespace

CUdeviceptr allocate_temporary_on_device(Call &call, const char *name, size_t bytes) {
  const CUdeviceptr address = allocate_from_pool(call.device(), call.stream(), bytes, name);
  call.defer({[](Call &owner, const Call::Cleanup &cleanup) { return_to_pool(cleanup.key, owner.stream()); }, address,
              nullptr, nullptr});
  return address;
}

} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_host_malloc(sylvite_rt_call *call, const char *name, int64_t bytes, void **address) {
  return sylvite_rt_host_malloc_aligned(call, name, bytes, cache_line_bytes, address);
}

int sylvite_rt_host_malloc_aligned(sylvite_rt_call *call, const char *name, int64_t bytes, int32_t alignment,
                                   void **address) {
  return guarded([&] { *address = allocate_host(Call::from(call), name, checked_size(name, bytes), alignment); });
}

void sylvite_rt_host_free(sylvite_rt_call *call, void *address) {
  Call::from(call).release(reinterpret_cast<uintptr_t>(address));
}

int sylvite_rt_device_malloc(sylvite_rt_call *call, const char *name, int64_t bytes, uint64_t *address) {
  return guarded([&] { *address = allocate_temporary_on_device(Call::from(call), name, checked_size(name, bytes)); });
}

void sylvite_rt_device_free(sylvite_rt_call *call, uint64_t address) {
  Call::from(call).release(address);
}

int sylvite_rt_buffer_malloc(sylvite_rt_call *call, const char *name, int64_t bytes, sylvite_buffer_t *buffer) {
  return guarded([&] {
    Call &state = Call::from(call);
    const size_t size = checked_size(name, bytes);
    *buffer = {};
    buffer->type = sylvite_type_of<uint8_t>();
    buffer->host = allocate_host(state, name, size, cache_line_bytes);
    buffer->device = allocate_temporary_on_device(state, name, size);
    Allocation *allocation = Allocation::attach_temporary(*buffer, size, state);
    state.defer({[](Call &, const Call::Cleanup &cleanup) { static_cast<Allocation *>(cleanup.data)->release(); },
                 reinterpret_cast<uintptr_t>(allocation), allocation, nullptr});
  });
}

void sylvite_rt_buffer_free(sylvite_rt_call *call, sylvite_buffer_t *buffer) {
  Call &state = Call::from(call);
  state.release(reinterpret_cast<uintptr_t>(buffer->padding));
  state.release(buffer->device);
  state.release(reinterpret_cast<uintptr_t>(buffer->host));
}
