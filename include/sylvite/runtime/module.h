/* The C interface to a compiled pipeline's GPU module: its variables and its profile. See docs/guides/linking.md. */
#pragma once

#include "sylvite/runtime/abi.h"

#pragma GCC visibility push(default)

#ifdef __cplusplus
extern "C" {
#endif

/** The kernels and variables of a pipeline. Each CUDA context has its own copy, which is loaded on first use. */
typedef struct sylvite_module_t sylvite_module_t;

/** Finds a __device__ or __constant__ variable in the current CUDA context. Either result may be null. */
int sylvite_find_variable(const sylvite_context_t *context, sylvite_module_t *module, const char *name,
                          uint64_t *address, size_t *bytes);

/** These copy in the order of the context's stream, and wait. */
int sylvite_read_variable(const sylvite_context_t *context, sylvite_module_t *module, const char *name,
                          void *destination, size_t bytes, size_t offset);
int sylvite_write_variable(const sylvite_context_t *context, sylvite_module_t *module, const char *name,
                           const void *source, size_t bytes, size_t offset);

/** Waits for the GPU, and writes how often each table has been read. The module must have been compiled to count. */
int sylvite_write_profile(const sylvite_context_t *context, sylvite_module_t *module, const char *path);

#ifdef __cplusplus
} /* extern "C" */
#endif

#pragma GCC visibility pop
