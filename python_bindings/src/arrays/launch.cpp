#include "arrays/launch.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "arrays/dlpack.h"
#include "arrays/tensors.h"
#include "compile/quiet_call.h"
#include "runtime/call/failure.h"
#include "runtime/device/driver.h"

namespace sylvite::python {
namespace {

using runtime::check;
using runtime::device_error;
using runtime::driver;

/// It is retained once and never released, because Buffers may live until the process exits.
CUcontext primary_context(CUdevice device) {
  static std::mutex mutex;
  static auto *contexts = new std::map<CUdevice, CUcontext>;
  const std::lock_guard lock(mutex);
  CUcontext &context = (*contexts)[device];
  if (!context) {
    check(driver().cuDevicePrimaryCtxRetain(&context, device), device_error, "start the GPU's primary context");
  }
  return context;
}

/// Makes later work on one stream wait for the work that is on another now.
void order_streams(void *first, void *then) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), device_error, "create an event");
  CUresult result = driver().cuEventRecord(event, static_cast<CUstream>(first));
  result = result != CUDA_SUCCESS ? result : driver().cuStreamWaitEvent(static_cast<CUstream>(then), event, 0);
  driver().cuEventDestroy(event);
  check(result, device_error, "order the call's stream with that of an array");
}

void print_to_python(JITUserContext * /*context*/, const char *text) {
  const HeldGil gil;
  const auto decoded = nb::steal(PyUnicode_DecodeUTF8(text, std::strlen(text), "replace"));
  or_sleep_at_exit([&] { PySys_FormatStdout("%U", decoded.ptr()); });
}

[[noreturn]] void refuse_devices(const std::string &first, const std::string &first_place, const std::string &second,
                                 int second_device) {
  throw RuntimeError(first + " is on " + first_place + ", but " + second + " is on GPU " +
                         std::to_string(second_device) + ". Put all the arrays of a call on one device.",
                     sylvite_error_code_incompatible_device_interface);
}

} // namespace

DeviceScope::DeviceScope(int device) {
  if (device == on_host) {
    return;
  }
  CUdevice wanted = 0, present = 0;
  if (const CUresult result = driver().cuDeviceGet(&wanted, device); result != CUDA_SUCCESS) {
    check(result, device_error, "find GPU", std::to_string(device).c_str());
  }
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), device_error, "find the current CUDA context");
  if (!current || driver().cuCtxGetDevice(&present) != CUDA_SUCCESS || present != wanted) {
    check(driver().cuCtxPushCurrent(primary_context(wanted)), device_error, "enter a CUDA context");
    has_pushed_ = true;
  }
}

DeviceScope::~DeviceScope() {
  if (has_pushed_) {
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }
}

void call_runtime(int device, ir::Callback<int(const sylvite_context_t *)> function) {
  const ReleasedGil no_gil;
  const DeviceScope scope(device);
  const sylvite_context_t quiet = ir::quiet_context();
  if (const int code = function(&quiet); code != 0) {
    throw RuntimeError(sylvite_last_error(), code);
  }
}

Launch::Launch(nb::handle stream) {
  if (!stream.is_none()) {
    stream_ = to_stream(stream);
  }
}

void Launch::add_array(const Origin &origin, const std::string &name, bool is_output) {
  if (origin.device == on_host) {
    host_argument_ = &name;
  }
  add(origin, name, is_output);
}

void Launch::add_buffer(const Buffer<> &buffer, const std::string &name, bool is_output) {
  if (const std::shared_ptr<const Origin> origin = origin_of(buffer)) {
    add(*origin, name, is_output);
  }
}

void Launch::add(const Origin &origin, const std::string &name, bool is_output) {
  if (is_output && origin.is_read_only) {
    throw RuntimeError(name + " is an output, but its array is read-only. For JAX, whose arrays all are, fill a " +
                           "sylvite.Buffer and pass that to jax.numpy.from_dlpack.",
                       sylvite_error_code_bad_type);
  }
  if (origin.device != on_host) {
    if (device_argument_ && origin.device != device_) {
      refuse_devices(*device_argument_, "GPU " + std::to_string(device_), name, origin.device);
    }
    device_ = origin.device;
    device_argument_ = &name;
  }
  if (host_argument_ && device_argument_) {
    refuse_devices(*host_argument_, "the CPU", *device_argument_, device_);
  }
  if (!origin.array.is_valid()) {
    return;
  }
  before_reading(origin);
  if (is_output) {
    before_writing(origin, name);
  }
  if (origin.device == on_host) {
    return;
  }
  if (origin.array.type().is(last_class_)) {
    return;
  }
  last_class_ = origin.array.type();
  // An array whose stream is unknown was asked to be ready on the legacy one.
  const std::optional<void *> stream = current_stream(origin.array, origin.device);
  must_finish_ = must_finish_ || !stream;
  stream_ = stream_ ? stream_ : stream;
  if ((!stream || stream != stream_) && std::ranges::count(other_streams_, stream.value_or(nullptr)) == 0) {
    other_streams_.push_back(stream.value_or(nullptr));
  }
}

void Launch::run(ir::Callback<void(JITUserContext *)> body) {
  JITUserContext context;
  context.handlers.custom_print = print_to_python;
  context.stream = stream_.value_or(nullptr);
  std::erase(other_streams_, context.stream);

  const ReleasedGil no_gil;
  const DeviceScope scope(device_);
  for (void *other : other_streams_) {
    order_streams(other, context.stream);
  }
  body(&context);
  for (void *other : other_streams_) {
    order_streams(context.stream, other);
  }
  if (must_finish_) {
    check(driver().cuStreamSynchronize(static_cast<CUstream>(context.stream)), sylvite_error_code_device_sync_failed,
          "wait for the call");
  }
}

} // namespace sylvite::python
