/* Halide's functions for sharing memory with your own CUDA code. */
#pragma once

#include "sylvite/compat/HalideRuntime.h"

static inline int halide_cuda_wrap_device_ptr(void *user_context, halide_buffer_t *buffer, uint64_t pointer) {
  return halide_device_wrap_native(user_context, buffer, pointer, halide_cuda_device_interface());
}

static inline int halide_cuda_detach_device_ptr(void *user_context, halide_buffer_t *buffer) {
  return halide_device_detach_native(user_context, buffer);
}

static inline uintptr_t halide_cuda_get_device_ptr(void *user_context, halide_buffer_t *buffer) {
  (void)user_context;
  return buffer->device;
}

static inline int halide_cuda_release_unused_device_allocations(void *user_context) {
  return halide_reuse_device_allocations(user_context, false);
}

#define halide_cuda_acquire_context_t sylvite_acquire_context_t
#define halide_set_cuda_acquire_context sylvite_set_cuda_acquire_context
#define halide_cuda_release_context_t sylvite_release_context_t
#define halide_set_cuda_release_context sylvite_set_cuda_release_context
#define halide_cuda_get_stream_t sylvite_get_stream_t
#define halide_set_cuda_get_stream sylvite_set_cuda_get_stream
