// The handlers that the runtime itself looks up: a call's own, else the process-wide ones, else those built in.
#pragma once

#include "sylvite/runtime/abi.h"

namespace sylvite::runtime {

/// The context may be null.
sylvite_do_par_for_t par_for_handler(const sylvite_context_t *context);
sylvite_do_task_t task_handler(const sylvite_context_t *context);
/// These three have no built-in handler, and so may give null.
sylvite_acquire_context_t acquire_context_handler(const sylvite_context_t *context);
sylvite_release_context_t release_context_handler(const sylvite_context_t *context);
sylvite_get_stream_t get_stream_handler(const sylvite_context_t *context);

inline void *user_context_of(const sylvite_context_t *context) {
  return context ? context->user_context : nullptr;
}

} // namespace sylvite::runtime
