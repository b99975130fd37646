// Lets the compiler ask the runtime something that may fail, without the failure being printed.
#pragma once

#include <optional>

#include "ir/support.h"
#include "runtime/entry_points.h"

namespace sylvite::ir {

inline sylvite_context_t quiet_context() {
  sylvite_context_t context{};
  context.custom_error = [](void *, const char *) {};
  return context;
}

/// Returns whether it succeeded. If not, sylvite_last_error() says why.
inline bool quiet_call(Callback<int(sylvite_rt_call *)> body) {
  const sylvite_context_t context = quiet_context();
  sylvite_rt_call call;
  sylvite_rt_begin(&call, &context);
  return sylvite_rt_end(&call, body(&call)) == 0;
}

/// The GPU or simulator that a call from this thread would use, if there is one.
inline std::optional<sylvite_device_info_t> present_device() {
  const sylvite_context_t context = quiet_context();
  sylvite_device_info_t device{};
  return sylvite_get_device_info(&context, &device) == 0 ? std::optional(device) : std::nullopt;
}

} // namespace sylvite::ir
