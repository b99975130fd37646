/* Halide's names for Sylvite's C interface. See docs/guides/moving-from-halide.md. */
#pragma once

#include "sylvite/runtime/device_interface.h"
#include "sylvite/runtime/generated.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define HALIDE_VERSION_MAJOR 21
#define HALIDE_VERSION_MINOR 0
#define HALIDE_VERSION_PATCH 0

#define HALIDE_ALWAYS_INLINE inline __attribute__((always_inline))
#define HALIDE_NEVER_INLINE __attribute__((noinline))
#define HALIDE_EXPORT_SYMBOL __attribute__((visibility("default")))
#define HALIDE_MUST_USE_RESULT __attribute__((warn_unused_result))
#define HALIDE_ATTRIBUTE_ALIGN(bytes) __attribute__((aligned(bytes)))
#ifndef HALIDE_FUNCTION_ATTRS
#define HALIDE_FUNCTION_ATTRS
#endif

/* These are macros so that `struct halide_buffer_t` and `enum halide_error_code_t` work too. */
#define halide_buffer_t sylvite_buffer_t
#define halide_dimension_t sylvite_dimension_t
#define halide_type_t sylvite_type_t
#define halide_device_interface_t sylvite_device_interface_t
#define halide_filter_argument_t sylvite_filter_argument_t
#define halide_filter_metadata_t sylvite_filter_metadata_t
#define halide_error_handler_t sylvite_error_handler_t
#define halide_print_t sylvite_print_t
#define halide_malloc_t sylvite_malloc_t
#define halide_free_t sylvite_free_t

#define halide_type_code_t sylvite_type_code_t
#define halide_type_int sylvite_type_int
#define halide_type_uint sylvite_type_uint
#define halide_type_float sylvite_type_float
#define halide_type_handle sylvite_type_handle
#define halide_type_bfloat sylvite_type_bfloat
#define halide_type_of sylvite_type_of

#define halide_buffer_flags sylvite_buffer_flags
#define halide_buffer_flag_host_dirty sylvite_buffer_flag_host_dirty
#define halide_buffer_flag_device_dirty sylvite_buffer_flag_device_dirty

#define halide_argument_kind_t sylvite_argument_kind_t
#define halide_argument_kind_input_scalar sylvite_argument_kind_input_scalar
#define halide_argument_kind_input_buffer sylvite_argument_kind_input_buffer
#define halide_argument_kind_output_buffer sylvite_argument_kind_output_buffer

#define halide_error_code_t sylvite_error_code_t
#define halide_error_code_success sylvite_error_code_success
#define halide_error_code_generic_error sylvite_error_code_generic_error
#define halide_error_code_explicit_bounds_too_small sylvite_error_code_explicit_bounds_too_small
#define halide_error_code_bad_type sylvite_error_code_bad_type
#define halide_error_code_access_out_of_bounds sylvite_error_code_access_out_of_bounds
#define halide_error_code_buffer_allocation_too_large sylvite_error_code_buffer_allocation_too_large
#define halide_error_code_buffer_extents_too_large sylvite_error_code_buffer_extents_too_large
#define halide_error_code_constraints_make_required_region_smaller                                                     \
  sylvite_error_code_constraints_make_required_region_smaller
#define halide_error_code_constraint_violated sylvite_error_code_constraint_violated
#define halide_error_code_param_too_small sylvite_error_code_param_too_small
#define halide_error_code_param_too_large sylvite_error_code_param_too_large
#define halide_error_code_out_of_memory sylvite_error_code_out_of_memory
#define halide_error_code_buffer_argument_is_null sylvite_error_code_buffer_argument_is_null
#define halide_error_code_copy_to_host_failed sylvite_error_code_copy_to_host_failed
#define halide_error_code_copy_to_device_failed sylvite_error_code_copy_to_device_failed
#define halide_error_code_device_malloc_failed sylvite_error_code_device_malloc_failed
#define halide_error_code_device_sync_failed sylvite_error_code_device_sync_failed
#define halide_error_code_device_free_failed sylvite_error_code_device_free_failed
#define halide_error_code_no_device_interface sylvite_error_code_no_device_interface
#define halide_error_code_internal_error sylvite_error_code_internal_error
#define halide_error_code_device_run_failed sylvite_error_code_device_run_failed
#define halide_error_code_unaligned_host_ptr sylvite_error_code_unaligned_host_ptr
#define halide_error_code_bad_fold sylvite_error_code_bad_fold
#define halide_error_code_fold_factor_too_small sylvite_error_code_fold_factor_too_small
#define halide_error_code_requirement_failed sylvite_error_code_requirement_failed
#define halide_error_code_buffer_extents_negative sylvite_error_code_buffer_extents_negative
#define halide_error_code_gpu_device_error sylvite_error_code_gpu_device_error
#define halide_error_code_specialize_fail sylvite_error_code_specialize_fail
#define halide_error_code_device_wrap_native_failed sylvite_error_code_device_wrap_native_failed
#define halide_error_code_device_detach_native_failed sylvite_error_code_device_detach_native_failed
#define halide_error_code_host_is_null sylvite_error_code_host_is_null
#define halide_error_code_host_and_device_dirty sylvite_error_code_host_and_device_dirty
#define halide_error_code_buffer_is_null sylvite_error_code_buffer_is_null
#define halide_error_code_incompatible_device_interface sylvite_error_code_incompatible_device_interface
#define halide_error_code_bad_dimensions sylvite_error_code_bad_dimensions
#define halide_error_code_storage_bound_too_small sylvite_error_code_storage_bound_too_small
#define halide_error_code_split_factor_not_positive sylvite_error_code_split_factor_not_positive
#define halide_error_code_debug_to_file_failed sylvite_error_code_debug_to_file_failed
#define halide_error_code_bad_extern_fold sylvite_error_code_bad_extern_fold
#define halide_error_code_device_buffer_copy_failed sylvite_error_code_device_buffer_copy_failed
#define halide_error_code_device_crop_failed sylvite_error_code_device_crop_failed

/* No call gives these. */
enum {
  halide_error_code_unimplemented = -20,
  halide_error_code_symbol_not_found = -21,
  halide_error_code_trace_failed = -30,
  halide_error_code_device_interface_no_device = -36,
  halide_error_code_device_crop_unsupported = -40,
  halide_error_code_device_dirty_with_no_device_support = -44,
  halide_error_code_vscale_invalid = -47
};

#define halide_trace_t sylvite_trace_t
#define halide_trace_event_t sylvite_trace_event_t
#define halide_trace_event_code_t sylvite_trace_event_code_t
#define halide_trace_load sylvite_trace_load
#define halide_trace_store sylvite_trace_store
#define halide_trace_begin_realization sylvite_trace_begin_realization
#define halide_trace_end_realization sylvite_trace_end_realization
#define halide_trace_produce sylvite_trace_produce
#define halide_trace_end_produce sylvite_trace_end_produce
#define halide_trace_consume sylvite_trace_consume
#define halide_trace_end_consume sylvite_trace_end_consume
#define halide_trace_begin_pipeline sylvite_trace_begin_pipeline
#define halide_trace_end_pipeline sylvite_trace_end_pipeline
#define halide_trace_tag sylvite_trace_tag
#define halide_set_custom_trace sylvite_set_custom_trace

#define halide_set_error_handler sylvite_set_error_handler
#define halide_set_custom_print sylvite_set_custom_print
#define halide_set_custom_malloc sylvite_set_custom_malloc
#define halide_set_custom_free sylvite_set_custom_free
#define halide_set_num_threads sylvite_set_num_threads
#define halide_get_num_threads sylvite_get_num_threads
#define halide_cuda_device_interface sylvite_cuda_device_interface
#define halide_register_argv_and_metadata sylvite_register_argv_and_metadata
#define halide_task_t sylvite_task_t
#define halide_do_par_for_t sylvite_do_par_for_t
#define halide_do_task_t sylvite_do_task_t
#define halide_set_custom_do_par_for sylvite_set_custom_do_par_for
#define halide_set_custom_do_task sylvite_set_custom_do_task
#define halide_default_do_par_for sylvite_default_do_par_for
#define halide_default_do_task sylvite_default_do_task
#define halide_default_error sylvite_default_error
#define halide_default_print sylvite_default_print
#define halide_default_malloc sylvite_default_malloc
#define halide_default_free sylvite_default_free
#define halide_memoization_cache_set_size sylvite_memoization_cache_set_size
#define halide_memoization_cache_cleanup sylvite_memoization_cache_cleanup

/* Where Sylvite's functions take a context, Halide's take only the pointer that the handlers get. */
static inline void halide_error(void *user_context, const char *message) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  sylvite_error(&context, message);
}

static inline void halide_print(void *user_context, const char *text) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  sylvite_print(&context, text);
}

static inline void *halide_malloc(void *user_context, size_t bytes) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_malloc(&context, bytes);
}

static inline void halide_free(void *user_context, void *pointer) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  sylvite_free(&context, pointer);
}

static inline int halide_copy_to_host(void *user_context, halide_buffer_t *buffer) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_copy_to_host(&context, buffer);
}

static inline int halide_copy_to_device(void *user_context, halide_buffer_t *buffer,
                                        const halide_device_interface_t *device) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_copy_to_device(&context, buffer, device);
}

static inline int halide_device_malloc(void *user_context, halide_buffer_t *buffer,
                                       const halide_device_interface_t *device) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_device_malloc(&context, buffer, device);
}

static inline int halide_device_free(void *user_context, halide_buffer_t *buffer) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_device_free(&context, buffer);
}

static inline int halide_device_sync(void *user_context, halide_buffer_t *buffer) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_device_sync(&context, buffer);
}

static inline int halide_device_wrap_native(void *user_context, halide_buffer_t *buffer, uint64_t pointer,
                                            const halide_device_interface_t *device) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_device_wrap_native(&context, buffer, pointer, device);
}

static inline int halide_device_detach_native(void *user_context, halide_buffer_t *buffer) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_device_detach_native(&context, buffer);
}

/* Device temporaries are always pooled. Passing false empties the pool. */
static inline int halide_reuse_device_allocations(void *user_context, bool reuse) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return reuse ? 0 : sylvite_release_unused_device_allocations(&context);
}

static inline bool halide_can_reuse_device_allocations(void *user_context) {
  (void)user_context;
  return true;
}

static inline int halide_do_par_for(void *user_context, halide_task_t task, int min, int extent, uint8_t *closure) {
  sylvite_context_t context;
  sylvite_init_context(&context, user_context);
  return sylvite_do_par_for(&context, task, min, extent, closure);
}

/* Both start as all zeros. */
struct halide_mutex {
  pthread_mutex_t mutex;
};
struct halide_cond {
  pthread_cond_t condition;
};

static inline void halide_mutex_lock(struct halide_mutex *lock) {
  pthread_mutex_lock(&lock->mutex);
}
static inline void halide_mutex_unlock(struct halide_mutex *lock) {
  pthread_mutex_unlock(&lock->mutex);
}
static inline void halide_cond_signal(struct halide_cond *event) {
  pthread_cond_signal(&event->condition);
}
static inline void halide_cond_broadcast(struct halide_cond *event) {
  pthread_cond_broadcast(&event->condition);
}
static inline void halide_cond_wait(struct halide_cond *event, struct halide_mutex *lock) {
  pthread_cond_wait(&event->condition, &lock->mutex);
}

struct halide_thread {
  pthread_t handle;
  void (*work)(void *);
  void *closure;
};

static inline void *sylvite_run_halide_thread(void *thread) {
  ((struct halide_thread *)thread)->work(((struct halide_thread *)thread)->closure);
  return NULL; // NOLINT(modernize-use-nullptr)
}

/** Null if the system has no thread to give. */
static inline struct halide_thread *halide_spawn_thread(void (*work)(void *), void *closure) {
  struct halide_thread *thread = (struct halide_thread *)malloc(sizeof *thread);
  if (thread) {
    thread->work = work;
    thread->closure = closure;
    // NOLINTNEXTLINE(modernize-use-nullptr)
    if (pthread_create(&thread->handle, NULL, sylvite_run_halide_thread, thread) == 0) {
      return thread;
    }
  }
  free(thread);
  return NULL; // NOLINT(modernize-use-nullptr)
}

static inline void halide_join_thread(struct halide_thread *thread) {
  pthread_join(thread->handle, NULL); // NOLINT(modernize-use-nullptr)
  free(thread);
}

/* Idle workers sleep, and hold nothing that a program could want back. */
static inline void halide_shutdown_thread_pool(void) {}

static inline void halide_memoization_cache_evict(void *user_context, uint64_t eviction_key) {
  (void)user_context;
  sylvite_memoization_cache_evict(eviction_key);
}

static inline void halide_device_release(void *user_context, const halide_device_interface_t *device) {
  halide_cuda_device_interface()->device_release(user_context, device);
}

static inline int halide_device_sync_global(void *user_context, const halide_device_interface_t *device) {
  (void)device;
  return halide_device_sync(user_context, NULL); // NOLINT(modernize-use-nullptr): this is C too.
}

static inline int halide_buffer_copy(void *user_context, halide_buffer_t *source,
                                     const halide_device_interface_t *device, halide_buffer_t *destination) {
  return halide_cuda_device_interface()->buffer_copy(user_context, source, device, destination);
}

static inline int halide_device_crop(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part) {
  return halide_cuda_device_interface()->device_crop(user_context, whole, part);
}

static inline int halide_device_slice(void *user_context, const halide_buffer_t *whole, int dimension, int position,
                                      halide_buffer_t *part) {
  return halide_cuda_device_interface()->device_slice(user_context, whole, dimension, position, part);
}

static inline int halide_device_release_crop(void *user_context, halide_buffer_t *part) {
  return halide_cuda_device_interface()->device_release_crop(user_context, part);
}
