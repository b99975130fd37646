#include "runtime/call/call.h"
#include "runtime/call/handlers.h"

#include <algorithm>
#include <utility>

namespace sylvite::runtime {

Call::Call(const sylvite_context_t *context)
    : context_(context), root_(this), stream_(context ? static_cast<CUstream>(context->stream) : nullptr),
      asks_for_stream_(!stream_ && get_stream_handler(context)) {}

Call::Call(const Call &parent, bool is_on_other_thread)
    : context_(parent.context_), root_(parent.root_),
      inherited_device_(parent.device_ ? parent.device_ : parent.inherited_device_), stream_(parent.stream_),
      asks_for_stream_(parent.asks_for_stream_), is_on_other_thread_(is_on_other_thread || parent.is_on_other_thread_) {
}

Call::Lease::~Lease() {
  if (const auto release = holder ? release_context_handler(holder->context_) : nullptr) {
    release(user_context_of(holder->context_));
  }
}

DeviceContext &Call::choose_device() {
  if (inherited_device_) {
    scope_.enter(*inherited_device_);
    return *inherited_device_;
  }
  const sylvite_acquire_context_t acquire = acquire_context_handler(context_);
  if (!acquire) {
    return scope_.enter_default();
  }
  driver();
  void *handle = nullptr;
  if (const int code = acquire(user_context_of(context_), &handle, true); code != 0) {
    fail(device_error, "The handler that acquires a CUDA context returned %d.", code);
  }
  lease_.holder = this;
  if (!handle) {
    fail(device_error, "The handler that acquires a CUDA context gave a null one.");
  }
  return scope_.enter(static_cast<CUcontext>(handle));
}

DeviceContext &Call::enter_device() {
  device_ = &choose_device();
  if (const auto get_stream = std::exchange(asks_for_stream_, false) ? get_stream_handler(context_) : nullptr) {
    void *stream = nullptr;
    if (const int code = get_stream(user_context_of(context_), device_->handle, &stream); code != 0) {
      fail(device_error, "The handler that gives a CUDA stream returned %d.", code);
    }
    stream_ = static_cast<CUstream>(stream);
  }
  return *device_;
}

uint64_t Call::identify_stream() {
  if (stream() == CU_STREAM_LEGACY) {
    return legacy_stream;
  }
  device();
  constexpr int code = sylvite_error_code_gpu_device_error;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream(), &status), code, "query the call's stream");
  // Asking for the id would spoil a capture.
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    return stream_id_.emplace(any_stream);
  }
  unsigned long long id = 0;
  check(driver().cuStreamGetId(stream(), &id), code, "identify the call's stream");
  return stream_id_.emplace(legacy_stream + 1 + id);
}

void Call::refuse_under_capture(const char *action, const char *subject) {
  if (is_capturing()) {
    fail(sylvite_error_code_not_capturable,
         "The stream is being captured into a graph, but this call would have to %s %s. Only a warm pipeline whose "
         "buffers are on the device can be captured: call keep_on_device() on each, and run it once, before capturing.",
         action, subject);
  }
}

uint64_t Call::serial() {
  static std::atomic<uint64_t> next_serial{1};
  uint64_t unset = 0;
  if (root_->serial_ == unset) {
    root_->serial_.compare_exchange_strong(unset, next_serial++);
  }
  return root_->serial_;
}

void Call::defer(const Cleanup &cleanup) {
  if (cleanup_count_ < inline_cleanups) {
    cleanups_[cleanup_count_] = cleanup;
  } else {
    try {
      more_cleanups_.push_back(cleanup);
    } catch (const std::bad_alloc &) {
      set_failed();
      cleanup.run(*this, cleanup);
      throw;
    }
  }
  cleanup_count_++;
}

void Call::run_cleanup(size_t i) {
  const Cleanup cleanup = cleanup_at(i);
  cleanup_at(i) = cleanup_at(--cleanup_count_);
  if (cleanup_count_ >= inline_cleanups) {
    more_cleanups_.pop_back();
  }
  cleanup.run(*this, cleanup);
}

void Call::release(uint64_t key) {
  for (size_t i = cleanup_count_; key != 0 && i-- > 0;) {
    if (cleanup_at(i).key == key) {
      run_cleanup(i);
      return;
    }
  }
}

void Call::add_duty(std::unique_ptr<Duty> duty) {
  Duty *added = duty.release();
  added->next = root_->duties_;
  while (!root_->duties_.compare_exchange_weak(added->next, added)) {
  }
}

int Call::discharge_duties() {
  int code = 0;
  while (duties_) {
    const std::unique_ptr<Duty> duty(duties_);
    duties_ = duty->next;
    if (const int result = guarded([&] { duty->discharge(*this); }); result != 0) {
      code = result;
      set_failed();
    }
  }
  return code;
}

void Call::release_all() {
  while (cleanup_count_ > 0) {
    run_cleanup(cleanup_count_ - 1);
  }
}

void check_context(const sylvite_context_t *context) {
  if (!context) {
    return;
  }
  if (std::ranges::any_of(context->reserved, [](const void *field) { return field != nullptr; })) {
    fail(sylvite_error_code_generic_error,
         "The reserved fields of the sylvite_context_t are not null. Zero the context before you fill it in. If you "
         "did, the program needs a newer Sylvite runtime.");
  }
  if (!context->custom_malloc != !context->custom_free) {
    fail(sylvite_error_code_generic_error,
         "Only one of the handlers custom_malloc and custom_free is set. Set both or neither.");
  }
}

} // namespace sylvite::runtime

using namespace sylvite::runtime;

void sylvite_rt_begin(sylvite_rt_call *call, const sylvite_context_t *context) {
  new (call) Call(context);
}

int sylvite_rt_end(sylvite_rt_call *call, int code) {
  Call &state = Call::from(call);
  const sylvite_context_t *context = state.context();
  if (code != 0) {
    state.set_failed();
  }
  if (const int late = state.discharge_duties(); code == 0) {
    code = late;
  }
  state.~Call();
  if (code != 0) {
    sylvite_error(context, sylvite_last_error());
  }
  return code;
}

int sylvite_rt_fail(sylvite_rt_call * /*call*/, int code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  guarded([&] { set_last_error(format_list(format, arguments).c_str()); });
  va_end(arguments);
  return code;
}

void *sylvite_rt_user_context(sylvite_rt_call *call) {
  const sylvite_context_t *context = Call::from(call).context();
  return context && context->pipeline_context ? context->pipeline_context : user_context_of(context);
}

void sylvite_rt_print(sylvite_rt_call *call, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  guarded([&] { sylvite_print(Call::from(call).context(), format_list(format, arguments).c_str()); });
  va_end(arguments);
}
