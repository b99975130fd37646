// What goes before and after the call of an extern stage's C function.
#include "runtime/call/call.h"

using namespace sylvite::runtime;

int sylvite_rt_begin_device_stage(sylvite_rt_call *call, sylvite_buffer_t *buffers, int32_t count) {
  return guarded([&] {
    Call &state = Call::from(call);
    // The function does not know the call's stream, and only the legacy one is ordered with whichever it uses.
    if (state.stream()) {
      state.refuse_under_capture("wait for", "an extern stage");
      state.device().synchronize();
    }
    for (sylvite_buffer_t *buffer = buffers; buffer != buffers + count; buffer++) {
      buffer->device_interface = sylvite_cuda_device_interface();
      buffer->flags = sylvite_buffer_flag_device_dirty;
    }
  });
}

int sylvite_rt_finish_extern_stage(sylvite_rt_call *call, const char *function, const char *func, int code,
                                   sylvite_buffer_t *buffers, int32_t count) {
  // The pipeline reports a failure once, when it ends.
  const sylvite_context_t *given = Call::from(call).context();
  sylvite_context_t quiet = given ? *given : sylvite_context_t{};
  quiet.custom_error = [](void *, const char *) {};
  int failure = 0;
  const bool is_on_device = !buffers[count - 1].host && buffers[count - 1].device != 0;
  if (is_on_device && Call::from(call).stream()) {
    failure = guarded([&] { Call::from(call).device().synchronize(); });
  }
  for (sylvite_buffer_t *buffer = buffers; buffer != buffers + count; buffer++) {
    if (buffer->device != 0 && !is_on_device) {
      failure = code == 0 && failure == 0 ? sylvite_copy_to_host(&quiet, buffer) : failure;
      sylvite_device_free(&quiet, buffer);
    }
  }
  if (code != 0) {
    return sylvite_rt_fail(call, code, "The extern stage %s failed: %s returned %d%s.", func, function, code,
                           buffers[count - 1].is_bounds_query() ? " from a bounds query" : "");
  }
  return failure;
}
