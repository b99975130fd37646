// The functions that only ahead-of-time code calls, on its way from a C function to a pipeline's entry point.
// Those that fail have told the context's error handler.
#pragma once

#include "sylvite/runtime/abi.h"

#pragma GCC visibility push(default)

// clang-format off
/// The x86 instruction sets that host code may need, by the names that compilers give them. Add only at the end.
#define SYLVITE_INSTRUCTION_SETS(X) \
  X("sse4.1") X("avx") X("avx2") X("fma") X("f16c") X("bmi2") X("avxvnni") \
  X("avx512f") X("avx512cd") X("avx512vl") X("avx512bw") X("avx512dq") X("avx512vbmi") X("avx512vnni")
// clang-format on

extern "C" {

/// What one version of a function needs. IR: { ptr, i32, i32, i32 }.
struct sylvite_rt_target {
  const char *name;
  uint32_t instruction_sets;  ///< A bit for each of SYLVITE_INSTRUCTION_SETS.
  int32_t compute_capability; ///< 0 if it has no kernels.
  int32_t exact;              ///< Nonzero if later GPUs cannot run it.
};

/// Of the targets that this machine can run, chooses the first of those for the newest GPU generation.
int sylvite_rt_choose_target(const sylvite_context_t *context, const char *function, const sylvite_rt_target *targets,
                             int32_t count, int32_t *chosen);

/// A Buffer whose contents are in the object file. It is a mutable global. IR: { ptr, ptr, i32, i32, i32, ptr }.
struct sylvite_rt_embedded {
  const void *host;
  const sylvite_dimension_t *shape;
  int32_t type_code;
  int32_t type_bits;
  int32_t dimensions;
  sylvite_buffer_t *loaded; ///< The runtime's. Initially null.
};

/// Gives a descriptor that lasts as long as the process, and is uploaded once to each CUDA context that needs it.
int sylvite_rt_embedded_buffer(const sylvite_context_t *context, sylvite_rt_embedded *embedded,
                               sylvite_buffer_t **buffer);

} // extern "C"

#pragma GCC visibility pop
