// What Python knows of a Buffer's memory beyond its address: who owns it, and on which GPU it lies.
#pragma once

#include "arrays/gil.h"
#include "casters.h"

namespace sylvite::python {

inline constexpr int on_host = -1;

struct Origin {
  /// The framework's array, if the memory is not Sylvite's own.
  nb::object array;
  /// Keeps that memory alive.
  nb::object owner;
  /// The GPU whose memory is the only copy.
  int device = on_host;
  bool is_read_only = false;
  /// A lazily negated tensor, of whose values `array` is a plain copy.
  nb::object negated = {};
};

/// The Buffer keeps the Origin for as long as anything uses it, be that a Func or a compiled pipeline.
Buffer<> with_origin(const Runtime::Buffer<> &data, const std::string &name, std::shared_ptr<const Origin> origin);
std::shared_ptr<const Origin> share(Origin origin);
/// Null for a Buffer with host memory of its own.
std::shared_ptr<const Origin> origin_of(const Buffer<> &buffer);
int device_of(const Buffer<> &buffer);

/// The Buffers that lie only on a GPU or stand for a negated tensor, among those that a pipeline's definitions read
/// and, if asked for, those that its ImageParams are bound to.
std::vector<Buffer<>> device_buffers_of(const Pipeline &pipeline, bool with_image_params);

} // namespace sylvite::python
