// Running a pipeline on Python's arrays.
#pragma once

#include "casters.h"
#include "sylvite/callable.h"

namespace sylvite::python {

struct BoundCallable {
  BoundCallable(Callable compiled, const Pipeline &pipeline);

  Callable callable;
  /// Those that its definitions read. They choose the GPU and the stream, as arguments do.
  std::vector<Buffer<>> device_buffers;
  /// The runtime knows a bare descriptor by its address alone, and a framework reuses addresses. So such an input
  /// must not get one, or the constant bank would keep an earlier array's contents.
  bool has_immutable_input;
  /// For each output.
  std::vector<bool> is_updated_in_place;
};

/// Arguments go by position or by name. `stream` is a keyword too, unless an argument has that name.
void call(const BoundCallable &self, const nb::args &positional, const nb::kwargs &keywords);

/// `outputs` is a list of sizes, or what is to be filled: an array, a Buffer or a list of them.
Any realize(Pipeline pipeline, nb::handle outputs, const Target &target, nb::handle stream);
Schedule tune(const Pipeline &pipeline, nb::handle outputs, double seconds, const Target &target);
void infer_input_bounds(Pipeline pipeline, nb::handle outputs, const Target &target);

} // namespace sylvite::python
