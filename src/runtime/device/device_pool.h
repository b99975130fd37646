// Device memory. Temporaries come from a stream-ordered pool of the driver's, one for each GPU, which reuses memory
// without making the host wait. Every function needs the context to be current, and a `name` is for messages.
#pragma once

#include "runtime/device/device_context.h"

#include <exception>

namespace sylvite::runtime {

/// Memory for a buffer, which is not pooled.
CUdeviceptr allocate_on_device(DeviceContext &context, size_t bytes, const char *name);
CUresult free_on_device(CUdeviceptr address);

/// Returns body(), which records a fresh allocation somewhere.
template <typename Body>
auto free_if_throws(CUdeviceptr address, const Body &body) {
  try {
    return body();
  } catch (const std::exception &) {
    free_on_device(address);
    throw;
  }
}

/// A temporary for later work on the stream. Under capture it is the graph's own, and each replay allocates it.
CUdeviceptr allocate_from_pool(DeviceContext &context, CUstream stream, size_t bytes, const char *name);
void return_to_pool(CUdeviceptr address, CUstream stream);

/// Waits for the context, so that its temporaries are all unused, and frees the pool's unused memory.
void empty_pool(DeviceContext &context);

} // namespace sylvite::runtime
