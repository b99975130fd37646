// Where and when one call runs: on the GPU that holds its arrays, and in the order of their frameworks' streams.
#pragma once

#include "arrays/origin.h"
#include "ir/support.h"

namespace sylvite::python {

class Launch {
public:
  /// Takes the caller's choice of stream, or None.
  explicit Launch(nb::handle stream);

  /// Each of these refuses memory that cannot take part with what came before. The names must outlive the Launch.
  void add_array(const Origin &origin, const std::string &name, bool is_output);
  void add_buffer(const Buffer<> &buffer, const std::string &name, bool is_output);

  int device() const { return device_; }

  /// Runs `body` without the GIL.
  void run(ir::Callback<void(JITUserContext *)> body);

private:
  void add(const Origin &origin, const std::string &name, bool is_output);

  int device_ = on_host;
  const std::string *device_argument_ = nullptr, *host_argument_ = nullptr;
  std::optional<void *> stream_;
  /// Arrays of one class on one GPU have one current stream.
  nb::handle last_class_;
  /// Other streams that the arrays are used on.
  std::vector<void *> other_streams_;
  /// A framework that does not say what its stream is might reuse an array's memory as soon as the call returns.
  bool must_finish_ = false;
};

/// Makes a context of this GPU current, unless one is or the device is the host.
class DeviceScope {
public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;

private:
  bool has_pushed_ = false;
};

/// Calls one of the runtime's C functions without the GIL, on this GPU, and throws if it fails.
void call_runtime(int device, ir::Callback<int(const sylvite_context_t *)> function);

} // namespace sylvite::python
