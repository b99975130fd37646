/* What sylvite_cuda_device_interface() points to: the device functions of abi.h, for code that has only a descriptor.
 */
#pragma once

#include "sylvite/runtime/abi.h"

/** Each takes the pointer that the handlers get, and returns a sylvite_error_code_t. */
struct sylvite_device_interface_t {
  int (*device_malloc)(void *user_context, sylvite_buffer_t *buffer, const sylvite_device_interface_t *self);
  int (*device_free)(void *user_context, sylvite_buffer_t *buffer);
  int (*device_sync)(void *user_context, sylvite_buffer_t *buffer);
  /** Frees the pooled temporaries. Buffers and pipelines stay valid. */
  void (*device_release)(void *user_context, const sylvite_device_interface_t *self);
  int (*copy_to_host)(void *user_context, sylvite_buffer_t *buffer);
  int (*copy_to_device)(void *user_context, sylvite_buffer_t *buffer, const sylvite_device_interface_t *self);
  /** These two are for a bare descriptor with no memory. */
  int (*device_and_host_malloc)(void *user_context, sylvite_buffer_t *buffer, const sylvite_device_interface_t *self);
  int (*device_and_host_free)(void *user_context, sylvite_buffer_t *buffer);
  /** To the host if the interface is null. */
  int (*buffer_copy)(void *user_context, sylvite_buffer_t *source,
                     const sylvite_device_interface_t *destination_interface, sylvite_buffer_t *destination);
  /** These point a bare descriptor, which has its shape already, at part of another's device memory. */
  int (*device_crop)(void *user_context, const sylvite_buffer_t *whole, sylvite_buffer_t *part);
  int (*device_slice)(void *user_context, const sylvite_buffer_t *whole, int dimension, int position,
                      sylvite_buffer_t *part);
  int (*device_release_crop)(void *user_context, sylvite_buffer_t *part);
  int (*wrap_native)(void *user_context, sylvite_buffer_t *buffer, uint64_t pointer,
                     const sylvite_device_interface_t *self);
  int (*detach_native)(void *user_context, sylvite_buffer_t *buffer);
  int (*compute_capability)(void *user_context, int *major, int *minor);
};
