/* The C interface of Sylvite's runtime: buffer descriptors, error codes, the call context and device memory.
 * Layouts, field names and values are those of Halide's runtime. See docs/reference/runtime.md. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#include <type_traits>
#else
#include <stdbool.h>
#endif

#pragma GCC visibility push(default)

#ifdef __cplusplus
extern "C" {
#endif

/** What pipelines and the functions below return. sylvite_last_error() has the message. */
typedef enum sylvite_error_code_t {
  sylvite_error_code_success = 0,
  sylvite_error_code_generic_error = -1,
  sylvite_error_code_explicit_bounds_too_small = -2,
  sylvite_error_code_bad_type = -3,
  sylvite_error_code_access_out_of_bounds = -4,
  sylvite_error_code_buffer_allocation_too_large = -5,
  sylvite_error_code_buffer_extents_too_large = -6,
  sylvite_error_code_constraints_make_required_region_smaller = -7,
  sylvite_error_code_constraint_violated = -8,
  sylvite_error_code_param_too_small = -9,
  sylvite_error_code_param_too_large = -10,
  sylvite_error_code_out_of_memory = -11,
  sylvite_error_code_buffer_argument_is_null = -12,
  sylvite_error_code_debug_to_file_failed = -13,
  sylvite_error_code_copy_to_host_failed = -14,
  sylvite_error_code_copy_to_device_failed = -15,
  sylvite_error_code_device_malloc_failed = -16,
  sylvite_error_code_device_sync_failed = -17,
  sylvite_error_code_device_free_failed = -18,
  sylvite_error_code_no_device_interface = -19,
  sylvite_error_code_internal_error = -22,
  sylvite_error_code_device_run_failed = -23,
  sylvite_error_code_unaligned_host_ptr = -24,
  sylvite_error_code_bad_fold = -25,
  sylvite_error_code_fold_factor_too_small = -26,
  sylvite_error_code_requirement_failed = -27,
  sylvite_error_code_buffer_extents_negative = -28,
  sylvite_error_code_gpu_device_error = -29,
  sylvite_error_code_specialize_fail = -31,
  sylvite_error_code_device_wrap_native_failed = -32,
  sylvite_error_code_device_detach_native_failed = -33,
  sylvite_error_code_host_is_null = -34,
  sylvite_error_code_bad_extern_fold = -35,
  sylvite_error_code_host_and_device_dirty = -37,
  sylvite_error_code_buffer_is_null = -38,
  sylvite_error_code_device_buffer_copy_failed = -39,
  sylvite_error_code_device_crop_failed = -41,
  sylvite_error_code_incompatible_device_interface = -42,
  sylvite_error_code_bad_dimensions = -43,
  sylvite_error_code_storage_bound_too_small = -45,
  sylvite_error_code_split_factor_not_positive = -46,
  /* Sylvite's own. */
  sylvite_error_code_buffers_overlap = -100,
  sylvite_error_code_not_capturable = -101
} sylvite_error_code_t;

typedef enum sylvite_type_code_t
#ifdef __cplusplus
    : uint8_t
#endif
{ sylvite_type_int = 0,
  sylvite_type_uint = 1,
  sylvite_type_float = 2,
  sylvite_type_handle = 3,
  sylvite_type_bfloat = 4,
  sylvite_type_float8_e4m3 = 10,
  sylvite_type_float8_e5m2 = 12 } sylvite_type_code_t;

/** A scalar type. bool is a 1-bit unsigned integer, stored in a byte. */
typedef struct sylvite_type_t {
#ifdef __cplusplus
  sylvite_type_code_t code;
#else
  uint8_t code;
#endif
  uint8_t bits;
  uint16_t reserved; /**< Ignored. */

#ifdef __cplusplus
  constexpr sylvite_type_t() : code(sylvite_type_int), bits(0), reserved(0) {}
  constexpr sylvite_type_t(sylvite_type_code_t type_code, int type_bits)
      : code(type_code), bits(static_cast<uint8_t>(type_bits)), reserved(0) {}
  constexpr int bytes() const { return (bits + 7) / 8; }
  constexpr uint32_t as_u32() const { return code | bits << 8; }
  constexpr bool operator==(const sylvite_type_t &other) const { return as_u32() == other.as_u32(); }
  constexpr bool operator!=(const sylvite_type_t &other) const { return as_u32() != other.as_u32(); }
  constexpr bool operator<(const sylvite_type_t &other) const { return as_u32() < other.as_u32(); }
#endif
} sylvite_type_t;

/** One dimension of a buffer. The stride counts elements, and may be negative. */
typedef struct sylvite_dimension_t {
  int32_t min, extent, stride;
  uint32_t flags; /**< Ignored. */

#ifdef __cplusplus
  constexpr sylvite_dimension_t() : min(0), extent(0), stride(0), flags(0) {}
  constexpr sylvite_dimension_t(int32_t first, int32_t count, int32_t step, uint32_t flag_bits = 0)
      : min(first), extent(count), stride(step), flags(flag_bits) {}
  constexpr bool operator==(const sylvite_dimension_t &other) const {
    return min == other.min && extent == other.extent && stride == other.stride;
  }
  constexpr bool operator!=(const sylvite_dimension_t &other) const { return !(*this == other); }
#endif
} sylvite_dimension_t;

typedef enum sylvite_buffer_flags {
  sylvite_buffer_flag_host_dirty = 1,   /**< The host copy is newer. */
  sylvite_buffer_flag_device_dirty = 2, /**< The device copy is newer. */
  /** Set by Runtime::Buffer only: `padding` leads to an allocation, which knows the newer copy. */
  sylvite_buffer_flag_managed = 1 << 30
} sylvite_buffer_flags;

typedef struct sylvite_device_interface_t sylvite_device_interface_t;
struct sylvite_buffer_t;

/** Reads or sets host_dirty or device_dirty. Unlike `flags`, these also work on a Runtime::Buffer's descriptor. */
bool sylvite_buffer_get_flag(const struct sylvite_buffer_t *buffer, sylvite_buffer_flags flag);
void sylvite_buffer_set_flag(struct sylvite_buffer_t *buffer, sylvite_buffer_flags flag, bool value);

/** An array in host memory, device memory or both. Zero the fields that you do not use. */
typedef struct sylvite_buffer_t {
  uint64_t device; /**< The CUdeviceptr of the element at the min coordinates, or 0. */
  const sylvite_device_interface_t *device_interface;
  uint8_t *host; /**< The host address of that element, or null. */
  uint64_t flags;
  sylvite_type_t type;
  int32_t dimensions;
  sylvite_dimension_t *dim;
  void *padding;

#ifdef __cplusplus
  bool get_flag(sylvite_buffer_flags flag) const { return sylvite_buffer_get_flag(this, flag); }
  void set_flag(sylvite_buffer_flags flag, bool value) { sylvite_buffer_set_flag(this, flag, value); }
  bool host_dirty() const { return get_flag(sylvite_buffer_flag_host_dirty); }
  bool device_dirty() const { return get_flag(sylvite_buffer_flag_device_dirty); }
  void set_host_dirty(bool value = true) { set_flag(sylvite_buffer_flag_host_dirty, value); }
  void set_device_dirty(bool value = true) { set_flag(sylvite_buffer_flag_device_dirty, value); }

  /** A pipeline given such a buffer fills in the shape that it needs, and computes nothing. */
  bool is_bounds_query() const { return host == nullptr && device == 0; }

  size_t number_of_elements() const {
    size_t count = 1;
    for (int i = 0; i < dimensions; i++) {
      count *= dim[i].extent;
    }
    return count;
  }

  /** The lowest element offset from `host`, and one past the highest. */
  ptrdiff_t begin_offset() const { return number_of_elements() == 0 ? 0 : reach(false); }
  ptrdiff_t end_offset() const { return number_of_elements() == 0 ? 0 : reach(true) + 1; }
  uint8_t *begin() const { return host + begin_offset() * type.bytes(); }
  uint8_t *end() const { return host + end_offset() * type.bytes(); }
  size_t size_in_bytes() const { return static_cast<size_t>(end_offset() - begin_offset()) * type.bytes(); }

  uint8_t *address_of(const int *position) const {
    ptrdiff_t offset = 0;
    for (int i = 0; i < dimensions; i++) {
      offset += (static_cast<ptrdiff_t>(position[i]) - dim[i].min) * dim[i].stride;
    }
    return host + offset * type.bytes();
  }

private:
  ptrdiff_t reach(bool upward) const {
    ptrdiff_t offset = 0;
    for (int i = 0; i < dimensions; i++) {
      if ((dim[i].stride > 0) == upward) {
        offset += static_cast<ptrdiff_t>(dim[i].stride) * (dim[i].extent - 1);
      }
    }
    return offset;
  }
#endif
} sylvite_buffer_t;

typedef enum sylvite_trace_event_code_t {
  sylvite_trace_load = 0,
  sylvite_trace_store = 1,
  sylvite_trace_begin_realization = 2,
  sylvite_trace_end_realization = 3,
  sylvite_trace_produce = 4,
  sylvite_trace_end_produce = 5,
  sylvite_trace_consume = 6,
  sylvite_trace_end_consume = 7,
  sylvite_trace_begin_pipeline = 8,
  sylvite_trace_end_pipeline = 9,
  sylvite_trace_tag = 10
} sylvite_trace_event_code_t;

/** One step of a traced pipeline. Its pointers are valid until the handler returns. */
typedef struct sylvite_trace_event_t {
  const char *func;
  void *value;          /**< The one element that is loaded or stored; otherwise null. */
  int32_t *coordinates; /**< Of that element; otherwise the min and the extent of each dimension. */
  const char *trace_tag;
  sylvite_type_t type;
  sylvite_trace_event_code_t event;
  int32_t parent_id;
  int32_t value_index; /**< The tuple element. */
  int32_t dimensions;  /**< The length of `coordinates`. */
} sylvite_trace_event_t;

/** Handlers may be called from any thread. Their first argument is the context's user_context. */
typedef void (*sylvite_error_handler_t)(void *user_context, const char *message);
typedef void (*sylvite_print_t)(void *user_context, const char *text);
/** Returns null if out of memory. If the memory is not aligned to 16 bytes, it is freed and a little more asked for. */
typedef void *(*sylvite_malloc_t)(void *user_context, size_t bytes);
typedef void (*sylvite_free_t)(void *user_context, void *pointer);
/** Returns the id that later events name as their parent. */
typedef int32_t (*sylvite_trace_t)(void *user_context, const sylvite_trace_event_t *event);

/** One iteration of a parallel loop. Returns 0, or the code of its failure. */
typedef int (*sylvite_task_t)(void *user_context, int index, uint8_t *closure);
/** Runs the task for each index from `min` on, on any threads, and returns once all have. Returns 0, or a failed
 * task's code. */
typedef int (*sylvite_do_par_for_t)(void *user_context, sylvite_task_t task, int min, int extent, uint8_t *closure);
/** Stands between the thread pool and each iteration. */
typedef int (*sylvite_do_task_t)(void *user_context, sylvite_task_t task, int index, uint8_t *closure);

/** Gives the CUcontext for a call that needs the GPU. These three return 0, or an error code. */
typedef int (*sylvite_acquire_context_t)(void *user_context, void **cuda_context, bool create);
/** Called at the end of each call that acquired a context. */
typedef int (*sylvite_release_context_t)(void *user_context);
/** Gives the CUstream in that context, for a call that names none. */
typedef int (*sylvite_get_stream_t)(void *user_context, void *cuda_context, void **stream);

/** How one call runs. Zero it, then set what you need: a null field, or a null context, means the default. */
typedef struct sylvite_context_t {
  void *stream; /**< A CUstream or cudaStream_t of the current CUDA context. Default: the legacy stream. */
  void *user_context;
  sylvite_error_handler_t custom_error; /**< Called once by a call that fails. Default: writes to stderr. */
  sylvite_print_t custom_print;         /**< Default: writes to stdout. */
  sylvite_malloc_t custom_malloc;       /**< For a pipeline's host temporaries. Set both or neither. */
  sylvite_free_t custom_free;
  sylvite_trace_t custom_trace;           /**< Default: prints a line for each event. */
  sylvite_do_par_for_t custom_do_par_for; /**< Default: the runtime's thread pool. */
  sylvite_do_task_t custom_do_task;
  sylvite_acquire_context_t custom_acquire_context; /**< Default: the thread's current context, else the primary one. */
  sylvite_release_context_t custom_release_context;
  sylvite_get_stream_t custom_get_stream;
  void *pipeline_context; /**< What user_context_value() is in the pipeline. Default: user_context. */
  void *reserved[3];      /**< Must be null. */
} sylvite_context_t;

/** Replace the process-wide defaults, and return the previous ones. Null restores the built-in handler. */
sylvite_error_handler_t sylvite_set_error_handler(sylvite_error_handler_t handler);
sylvite_print_t sylvite_set_custom_print(sylvite_print_t handler);
sylvite_malloc_t sylvite_set_custom_malloc(sylvite_malloc_t handler);
sylvite_free_t sylvite_set_custom_free(sylvite_free_t handler);
sylvite_trace_t sylvite_set_custom_trace(sylvite_trace_t handler);
sylvite_do_par_for_t sylvite_set_custom_do_par_for(sylvite_do_par_for_t handler);
sylvite_do_task_t sylvite_set_custom_do_task(sylvite_do_task_t handler);
sylvite_acquire_context_t sylvite_set_cuda_acquire_context(sylvite_acquire_context_t handler);
sylvite_release_context_t sylvite_set_cuda_release_context(sylvite_release_context_t handler);
sylvite_get_stream_t sylvite_set_cuda_get_stream(sylvite_get_stream_t handler);

/** The built-in handlers, for one of yours to fall back on. */
void sylvite_default_error(void *user_context, const char *message);
void sylvite_default_print(void *user_context, const char *text);
void *sylvite_default_malloc(void *user_context, size_t bytes);
void sylvite_default_free(void *user_context, void *pointer);
int sylvite_default_do_par_for(void *user_context, sylvite_task_t task, int min, int extent, uint8_t *closure);
int sylvite_default_do_task(void *user_context, sylvite_task_t task, int index, uint8_t *closure);

/** Call the handler that a pipeline would. */
void sylvite_error(const sylvite_context_t *context, const char *message);
void sylvite_print(const sylvite_context_t *context, const char *text);
void *sylvite_malloc(const sylvite_context_t *context, size_t bytes);
void sylvite_free(const sylvite_context_t *context, void *pointer);
int sylvite_do_par_for(const sylvite_context_t *context, sylvite_task_t task, int min, int extent, uint8_t *closure);

/** The message of this thread's latest failure, valid until its next one. Empty if there was none. */
const char *sylvite_last_error(void);

/** Sets how many threads run parallel loops, and returns the previous count. 0 restores the default:
 * SYLVITE_NUM_THREADS, else HL_NUM_THREADS, else the number of cores. */
int sylvite_set_num_threads(int count);
int sylvite_get_num_threads(void);

/** Limits the bytes that memoized Funcs keep, in the whole process. 0 restores the default of 1 MB. */
void sylvite_memoization_cache_set_size(int64_t bytes);
/** Forgets the results that were stored with this eviction key, or all of them. */
void sylvite_memoization_cache_evict(uint64_t eviction_key);
void sylvite_memoization_cache_cleanup(void);

/** The only device interface. Wherever one is asked for, null means this too. */
const sylvite_device_interface_t *sylvite_cuda_device_interface(void);

/** Gives the buffer device memory with the host's layout, unless it has some. */
int sylvite_device_malloc(const sylvite_context_t *context, sylvite_buffer_t *buffer,
                          const sylvite_device_interface_t *device_interface);
/** Frees the buffer's device memory. Wrapped memory is only detached. A Runtime::Buffer's newer contents are copied
 * back first. A bare descriptor's host memory is not touched, so it may have been freed already. */
int sylvite_device_free(const sylvite_context_t *context, sylvite_buffer_t *buffer);
/** Brings the device copy up to date, allocating it if need be. A Runtime::Buffer is then kept on the device. */
int sylvite_copy_to_device(const sylvite_context_t *context, sylvite_buffer_t *buffer,
                           const sylvite_device_interface_t *device_interface);
/** Brings the host copy up to date. */
int sylvite_copy_to_host(const sylvite_context_t *context, sylvite_buffer_t *buffer);
/** Copies the elements of `destination` from `source`, which must have them all, on whichever side they are newer. They
 * end up on the device if `to_device`, and else on the host. It goes through host memory. */
int sylvite_buffer_copy(const sylvite_context_t *context, sylvite_buffer_t *source, sylvite_buffer_t *destination,
                        bool to_device);
/** Waits for the context's stream if it names one, else for all work in the buffer's CUDA context.
 * The buffer may be null, which means the current CUDA context. */
int sylvite_device_sync(const sylvite_context_t *context, sylvite_buffer_t *buffer);
/** Makes a device pointer of yours the buffer's device memory. The runtime never frees it. */
int sylvite_device_wrap_native(const sylvite_context_t *context, sylvite_buffer_t *buffer, uint64_t device_pointer,
                               const sylvite_device_interface_t *device_interface);
int sylvite_device_detach_native(const sylvite_context_t *context, sylvite_buffer_t *buffer);
/** Waits for the current CUDA context, and frees the device temporaries that are pooled on its GPU. */
int sylvite_release_unused_device_allocations(const sylvite_context_t *context);

typedef struct sylvite_device_info_t {
  char name[128];
  int32_t compute_capability; /**< Ten times the major version, plus the minor: 90 on an H100. */
  int32_t sm_count;
  int32_t max_shared_bytes_per_block;
  int32_t is_simulated;
  int32_t reserved[28];
} sylvite_device_info_t;

/** Describes the GPU that a pipeline called from this thread would run on. */
int sylvite_get_device_info(const sylvite_context_t *context, sylvite_device_info_t *info);

#ifdef __cplusplus
} /* extern "C" */

/** The sylvite_type_t of a C++ type. sylvite/float16.h adds the 16-bit floats. */
template <typename T>
constexpr sylvite_type_t sylvite_type_of() {
  if constexpr (!std::is_same_v<T, std::remove_cv_t<T>>) {
    return sylvite_type_of<std::remove_cv_t<T>>();
  } else if constexpr (std::is_pointer_v<T>) {
    return {sylvite_type_handle, 64};
  } else if constexpr (std::is_same_v<T, bool>) {
    return {sylvite_type_uint, 1};
  } else if constexpr (std::is_integral_v<T>) {
    return {std::is_signed_v<T> ? sylvite_type_int : sylvite_type_uint, 8 * sizeof(T)};
  } else {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, double>, "Sylvite has no such element type");
    return {sylvite_type_float, 8 * sizeof(T)};
  }
}
#endif

#pragma GCC visibility pop
