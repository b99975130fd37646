// Arrays in and out through DLPack, with no copy. Dimension 0 is an array's last axis.
#pragma once

#include "arrays/origin.h"

namespace sylvite::python {

struct ImportedArray {
  /// A bare descriptor, which points into `shape`.
  sylvite_buffer_t descriptor;
  std::vector<sylvite_dimension_t> shape;
  Origin origin;
};

enum class Lifetime {
  /// The caller holds the array for as long as it uses the result.
  Borrowed,
  /// The Origin keeps the memory alive.
  Owned,
};

/// `what` names the array in errors.
ImportedArray import_array(nb::handle array, const std::string &what, Lifetime lifetime);
/// A Buffer as it is, or a new one that shares an array's memory.
Buffer<> to_buffer(nb::handle array, const std::string &what);

/// The stream on which the array's framework now queues work for this GPU, if it says. Null is the legacy stream.
std::optional<void *> current_stream(nb::handle array, int device);
/// Takes a handle, or any framework's stream object.
void *to_stream(nb::handle stream);

/// The methods of the DLPack protocol.
std::pair<int, int> dlpack_device(const Buffer<> &buffer);
nb::object to_dlpack(const Buffer<> &buffer, bool is_versioned, bool is_copy);

struct ArrayHelper {
  template <class... Args>
  nb::object operator()(Args &&...args) const {
    return or_sleep_at_exit([&] { return function(std::forward<Args>(args)...); });
  }
  nb::object function;
};

/// A function of sylvite._arrays.
ArrayHelper array_helper(const char *name);

} // namespace sylvite::python
