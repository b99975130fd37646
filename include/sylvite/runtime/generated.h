/* What the header of every ahead-of-time function includes. See docs/guides/generators.md. */
#pragma once

#include "sylvite/runtime/abi.h"

#pragma GCC visibility push(default)

#ifdef __cplusplus
extern "C" {
#endif

typedef enum sylvite_argument_kind_t {
  sylvite_argument_kind_input_scalar = 0,
  sylvite_argument_kind_input_buffer = 1,
  sylvite_argument_kind_output_buffer = 2
} sylvite_argument_kind_t;

typedef struct sylvite_filter_argument_t {
  const char *name;
  int32_t kind; /**< A sylvite_argument_kind_t. */
  int32_t dimensions;
  sylvite_type_t type;
} sylvite_filter_argument_t;

/** What NAME_metadata() returns: the arguments that NAME_argv() takes. */
typedef struct sylvite_filter_metadata_t {
  int32_t version; /**< 1. */
  int32_t num_arguments;
  const sylvite_filter_argument_t *arguments;
  const char *target; /**< Several are joined by commas. */
  const char *name;
} sylvite_filter_metadata_t;

/** Yours to define, if you link a generator's `registration` output, which calls it before main. The last argument is
 * null. */
void sylvite_register_argv_and_metadata(int (*call)(void **arguments), const sylvite_filter_metadata_t *metadata,
                                        const char *const *extra_key_value_pairs);

/** Gives the CUstream for the first argument of a function that was compiled with the feature user_context. */
typedef void *(*sylvite_stream_handler_t)(void *user_context);
/** Returns the previous handler. With null, the default, those functions use the legacy stream. */
sylvite_stream_handler_t sylvite_set_stream_handler(sylvite_stream_handler_t handler);
/** Fills a context as those functions do: with the user context, its stream, and defaults for the rest. */
void sylvite_init_context(sylvite_context_t *context, void *user_context);

#ifdef __cplusplus
} /* extern "C" */
#endif

#pragma GCC visibility pop

/* A caller that was written for Halide expects a generated header to declare Halide's names. */
#if defined(__has_include)
#if __has_include(<sylvite_compat.h>)
#include <sylvite_compat.h>
#endif
#endif
