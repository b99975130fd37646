/* What libsylvite_sim.so exports beside the CUDA Driver API: its fault messages and its counts.
 * Link against the library, or find these functions in it with dlsym. All are safe to call from any thread. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A request is one instruction executed by one warp. Atomics count as stores. */
enum sylvite_sim_counter {
  SYLVITE_SIM_LAUNCHES = 0,
  SYLVITE_SIM_INSTRUCTIONS = 1,        /* executed by a warp */
  SYLVITE_SIM_BARRIERS = 2,            /* completed, summed over blocks */
  SYLVITE_SIM_TENSOR_INSTRUCTIONS = 3, /* mma and wgmma, executed by a warp */
  SYLVITE_SIM_GLOBAL_LOAD_REQUESTS = 4,
  SYLVITE_SIM_GLOBAL_LOAD_SECTORS = 5, /* the distinct 32-byte sectors of each request */
  SYLVITE_SIM_GLOBAL_STORE_REQUESTS = 6,
  SYLVITE_SIM_GLOBAL_STORE_SECTORS = 7,
  SYLVITE_SIM_SHARED_LOAD_REQUESTS = 8,
  SYLVITE_SIM_SHARED_STORE_REQUESTS = 9,
  SYLVITE_SIM_BANK_CONFLICTS = 10, /* passes over the banks, beyond those that the width of the access needs */
  SYLVITE_SIM_CONSTANT_REQUESTS = 11,
  SYLVITE_SIM_DIVERGENT_CONSTANT_REQUESTS = 12, /* those whose threads read more than one address */
  SYLVITE_SIM_LOCAL_REQUESTS = 13,
  SYLVITE_SIM_ASYNC_COPY_BYTES = 14, /* moved by cp.async, counted for the shared buffer */
  SYLVITE_SIM_BULK_COPY_BYTES = 15   /* moved by TMA either way, counted for the global buffer */
};

/* The full message of this thread's most recent failed Driver API call, or "" if its last call succeeded.
 * It is valid until the thread's next call, except that cuGetErrorName, cuGetErrorString, cuCtxPopCurrent,
 * cuThreadExchangeStreamCaptureMode and cuLinkDestroy leave it as it is when they succeed. */
const char *sylvite_sim_last_error(void);

/* Messages also go to standard error, unless this was last called with nonzero or SYLVITE_SIM_QUIET is 1. */
void sylvite_sim_set_quiet(int quiet);

/* Sums a counter over the kernels and buffers whose names match the two shell patterns. NULL matches all. */
uint64_t sylvite_sim_count(const char *kernel, const char *buffer, enum sylvite_sim_counter counter);

/* All counts as a table. Valid until this thread asks again. */
const char *sylvite_sim_counts_table(void);

/* Writes that table to standard output. */
void sylvite_sim_print_counts(void);

void sylvite_sim_reset_counts(void);

#ifdef __cplusplus
}
#endif
