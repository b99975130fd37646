// The functions that generated code calls, JIT and ahead of time alike. A pipeline has this shape:
//
//   sylvite_rt_call call;                              // on the stack, uninitialized
//   sylvite_rt_begin(&call, context);
//   code = body(&call, ...);                           // returns at the first nonzero code, freeing nothing
//   return sylvite_rt_end(&call, code);
//
// and its body: check_buffers; answer a bounds query; its own checks; check_overlap; load_module if it has kernels;
// then the stages. Every `int` result is 0 or a sylvite_error_code_t whose message is already recorded. Nothing throws.
#pragma once

#include "sylvite/runtime/abi.h"

#pragma GCC visibility push(default)

extern "C" {

// ---- The call ----

/// Per-call state, used by one thread at a time. IR: alloca [512 x i8], align 16.
struct alignas(16) sylvite_rt_call {
  unsigned char storage[512];
};

/// Touches no driver. `context` may be null, and must outlive the call.
void sylvite_rt_begin(sylvite_rt_call *call, const sylvite_context_t *context);

/// Copies results back to host memory that the program can point to, releases every temporary still held, and leaves
/// the CUDA context as it was found. Returns `code`, or if that is 0 the code of a failed copy. If the result is
/// nonzero, passes sylvite_last_error() to the error handler (by default stderr, so a JIT that throws supplies its
/// own).
int sylvite_rt_end(sylvite_rt_call *call, int code);

/// Records a printf-style message and returns `code`. Pass names as %s arguments, never inside the format.
int sylvite_rt_fail(sylvite_rt_call *call, int code, const char *format, ...) __attribute__((format(printf, 3, 4)));

/// Passes printf-style text to the print handler, adding no newline.
void sylvite_rt_print(sylvite_rt_call *call, const char *format, ...) __attribute__((format(printf, 2, 3)));

/// Passes an event to the trace handler, and returns its id.
int32_t sylvite_rt_trace(sylvite_rt_call *call, const sylvite_trace_event_t *event);

/// Takes the `code` that an extern stage's C function returned for these buffers. Brings back, and frees, any device
/// memory that it gave them.
int sylvite_rt_finish_extern_stage(sylvite_rt_call *call, const char *function, const char *func, int code,
                                   sylvite_buffer_t *buffers, int32_t count);

/// Readies buffers that have only `device` filled in for an extern stage that runs on the GPU.
int sylvite_rt_begin_device_stage(sylvite_rt_call *call, sylvite_buffer_t *buffers, int32_t count);

/// What `user_context_value` gives.
void *sylvite_rt_user_context(sylvite_rt_call *call);

/// The lock for an element whose atomic step spans several values. Unrelated addresses may share one.
int sylvite_rt_lock(sylvite_rt_call *call, const void *address);
void sylvite_rt_unlock(sylvite_rt_call *call, const void *address);

/// For `debug_to_file`. The buffer is on the host.
int sylvite_rt_write_array(sylvite_rt_call *call, const char *path, const sylvite_buffer_t *buffer);

// ---- Memoized Funcs ----

/// One computation of a Func. Every field is a pointer or an i64.
struct sylvite_rt_memo {
  /// A mutable global for this place in the code. It starts as 0, and the runtime numbers it.
  uint64_t *place;
  int64_t has_eviction_key;
  uint64_t eviction_key;
  /// The key is these words, the bounds of the results, and the contents of the buffers after those.
  const uint64_t *words;
  int64_t word_count;
  const sylvite_buffer_t *buffers;
  int64_t result_count, buffer_count;
};

/// Fills the results if they are in the cache.
int sylvite_rt_recall(sylvite_rt_call *call, const sylvite_rt_memo *memo, int32_t *is_found);
int sylvite_rt_remember(sylvite_rt_call *call, const sylvite_rt_memo *memo);

// ---- Arguments ----

enum : uint32_t {
  sylvite_rt_argument_output = 1,
  sylvite_rt_argument_large = 2, ///< The target has large_buffers.
};

/// One row of a constant table. IR: { ptr, i32, i32, i32, i32 }.
struct sylvite_rt_argument {
  const char *name;
  int32_t type_code; ///< A sylvite_type_code_t.
  int32_t type_bits;
  int32_t dimensions;
  uint32_t flags;
};

/// Checks the call's context, and buffers[i] against arguments[i]: null, type, dimensions; and, unless it is a bounds
/// query, negative extents, min + extent past int32, and (without the large flag) an element count or byte span past
/// 2^31 - 1. Afterwards descriptors' shapes are safe to read. Sets *is_bounds_query to whether any has neither host nor
/// device.
int sylvite_rt_check_buffers(sylvite_rt_call *call, const sylvite_rt_argument *arguments,
                             sylvite_buffer_t *const *buffers, int32_t count, int32_t *is_bounds_query);

/// Refuses an output that shares an element with another argument or, by a zero stride, with itself. Disjoint crops of
/// one allocation pass. `may_alias` is null, or count x count bytes: nonzero at [output * count + input] where the
/// compiler proved that each point reads only itself. Such a pair may then be the same elements at the same
/// coordinates.
int sylvite_rt_check_overlap(sylvite_rt_call *call, const sylvite_rt_argument *arguments,
                             sylvite_buffer_t *const *buffers, int32_t count, const uint8_t *may_alias);

/// Copies one element of an input, from whichever side has it, into the low bytes of `value`. A bounds query gives 0.
int sylvite_rt_read_element(sylvite_rt_call *call, sylvite_buffer_t *buffer, const char *name, const int32_t *position,
                            uint64_t *value);

// ---- Addresses ----

enum : int32_t {
  sylvite_rt_read = 1,
  sylvite_rt_overwrite = 2,  ///< Every element that matters is written before it is read, so nothing is transferred.
  sylvite_rt_read_write = 3, ///< Also for writing only part, as an update stage does.
};

/// These give the address of the element at the buffer's min coordinates, after bringing that side up to date; a write
/// makes the other side stale. Ask again whenever the other side may have used the buffer since; with nothing to
/// transfer that takes a few nanoseconds. Never read `host` or `device` from the descriptor, except to test for a
/// bounds query. Device addresses are 256-byte aligned for a whole buffer, but crops and wrapped pointers need
/// checking.
int sylvite_rt_host_address(sylvite_rt_call *call, sylvite_buffer_t *buffer, const char *name, int32_t access,
                            void **address);
int sylvite_rt_device_address(sylvite_rt_call *call, sylvite_buffer_t *buffer, const char *name, int32_t access,
                              uint64_t *address);

// ---- Temporaries. Free each through the call that made it, or leave it to sylvite_rt_end. ----

/// Host memory, aligned to 64 bytes. `name` is the Func's, for messages. A negative size is an error.
int sylvite_rt_host_malloc(sylvite_rt_call *call, const char *name, int64_t bytes, void **address);
/// The same for any power of two. With 16 or less, an allocator that aligns as malloc does is asked only once.
int sylvite_rt_host_malloc_aligned(sylvite_rt_call *call, const char *name, int64_t bytes, int32_t alignment,
                                   void **address);
void sylvite_rt_host_free(sylvite_rt_call *call, void *address);

/// Device memory from the pool, in the order of the call's stream, aligned to 256 bytes. Free it as soon as its last
/// kernel has been launched.
int sylvite_rt_device_malloc(sylvite_rt_call *call, const char *name, int64_t bytes, uint64_t *address);
void sylvite_rt_device_free(sylvite_rt_call *call, uint64_t address);

/// A temporary that both sides touch. Fills all of `buffer` (56 uninitialized bytes) as a handle to `bytes` flat bytes,
/// for the two address functions above.
int sylvite_rt_buffer_malloc(sylvite_rt_call *call, const char *name, int64_t bytes, sylvite_buffer_t *buffer);
void sylvite_rt_buffer_free(sylvite_rt_call *call, sylvite_buffer_t *buffer);

// ---- Parallel loops ----

/// One iteration. It must use the `call` that it is given, which is its thread's own, and needs no begin or end.
using sylvite_rt_task = int (*)(sylvite_rt_call *call, int32_t index, void *closure);

/// Runs task for min <= index < min + extent. May be nested. After a failure the iterations not yet started are
/// skipped, and the first failure's code and message become this call's.
int sylvite_rt_parallel_for(sylvite_rt_call *call, sylvite_rt_task task, int32_t min, int32_t extent, void *closure);

// ---- Kernels ----

/// PTX for one GPU generation. IR: { ptr, i32, i32 }.
struct sylvite_rt_ptx {
  const char *text;           ///< Null-terminated.
  int32_t compute_capability; ///< 80 for sm_80.
  int32_t exact;              ///< Nonzero if later GPUs cannot run it, as with sm_90a.
};

/// IR: { ptr, ptr }.
struct sylvite_rt_kernel {
  const char *entry; ///< Its name in every version of the PTX.
  const char *funcs; ///< Ends the message of a refused launch, e.g. "It computes f, with g (40960 bytes) in GPUShared."
};

struct sylvite_rt_linkage;

/// A mutable global. The newest version that the GPU can run is loaded, once per CUDA context.
/// IR: { ptr, ptr, i32, i32, ptr, ptr }.
struct sylvite_rt_module {
  const sylvite_rt_ptx *versions;
  const sylvite_rt_kernel *kernels;
  int32_t version_count;
  int32_t kernel_count;
  void *loaded;                                ///< The runtime's. Initially null.
  const sylvite_rt_linkage *linkage = nullptr; ///< Its tables and linked code: see linkage.h.
};

/// Picks the CUDA context (the caller's, else the primary one) and loads the module there. Launching does both too, but
/// call this first, so that a missing GPU is reported before any output is touched and parallel loops inherit the
/// context.
int sylvite_rt_load_module(sylvite_rt_call *call, sylvite_rt_module *module);

/// Unloads the module from every context, after its kernels finish. For JIT code about to be destroyed; no call may be
/// using it.
void sylvite_rt_release_module(sylvite_rt_module *module);

/// Launches kernels[kernel] on the call's stream. `arguments` points to each parameter's value, as for cuLaunchKernel.
/// A grid or block extent of 0 or less launches nothing. Dynamic shared memory above 48 KB is opted into. A request
/// past the device's limits (grid_y and grid_z are at most 65,535) is an error.
int sylvite_rt_launch(sylvite_rt_call *call, sylvite_rt_module *module, int32_t kernel, int64_t grid_x, int64_t grid_y,
                      int64_t grid_z, int64_t block_x, int64_t block_y, int64_t block_z, int64_t shared_bytes,
                      void **arguments);

struct sylvite_rt_kernel_resources {
  int32_t registers;   ///< Per thread.
  int32_t local_bytes; ///< Per thread: stack and spills.
  int32_t static_shared_bytes;
  int32_t max_threads;
};

int sylvite_rt_query_kernel(sylvite_rt_call *call, sylvite_rt_module *module, int32_t kernel,
                            sylvite_rt_kernel_resources *resources);

/// Finds a .global or .const variable of the module, in the call's CUDA context.
int sylvite_rt_find_variable(sylvite_rt_call *call, sylvite_rt_module *module, const char *name, uint64_t *address,
                             int64_t *bytes);

int sylvite_rt_sm_count(sylvite_rt_call *call, int32_t *count);
int sylvite_rt_compute_capability(sylvite_rt_call *call, int32_t *capability);

/// The constant part of a tiled TMA tensor map. IR: { ptr, i32, i32, i32, [5 x i32] }.
struct sylvite_rt_tensor_tile {
  const char *name; ///< The buffer's, for messages.
  int32_t element_bytes;
  int32_t rank;
  int32_t swizzle_bytes; ///< 0, 32, 64 or 128.
  int32_t box[5];        ///< In elements, innermost first.
};

/// Encodes a CUtensorMap into `map` (128 bytes, align 64), which is then passed to a kernel by value. `extents` and
/// `strides` have `rank` entries, in elements, innermost first. Loads outside the extents give zero. A buffer that
/// breaks TMA's rules is an error that names it.
int sylvite_rt_encode_tensor_map(sylvite_rt_call *call, void *map, const sylvite_rt_tensor_tile *tile, uint64_t address,
                                 const int64_t *extents, const int64_t *strides);

// ---- For the JIT's linker ----

struct sylvite_rt_symbol {
  const char *name;
  void *address;
};

/// Every function above, and those of linkage.h that generated code calls, ending with a null name.
const sylvite_rt_symbol *sylvite_rt_symbols();

} // extern "C"

#pragma GCC visibility pop
