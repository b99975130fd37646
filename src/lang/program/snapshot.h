// Turns the user's objects into a Program, and remembers which object stands behind each of its arguments.
#pragma once

#include "lang/program/binding.h"
#include "lang/program/pipeline_contents.h"

namespace sylvite::ir {

/// Owns no Func, so a pipeline may keep it.
struct Snapshot {
  /// An index into Program::buffers or Program::scalars.
  struct Slot {
    bool is_buffer = false;
    int index = 0;
  };

  Program program;
  /// One for each of Program::scalars and Program::buffers. Read their values at each call.
  std::vector<std::shared_ptr<Binding>> scalars, buffers;
  /// What a caller passes: the explicit arguments, or else those of `infer_arguments`, and then the outputs.
  /// The only buffers not among them are Embedded ones, whose shapes are constants in the Program.
  std::vector<Slot> signature;

  /// False once a definition, schedule, constraint or embedded shape that went into the Program has changed.
  /// It takes a load and a comparison for each Func and argument.
  bool is_current() const;

  std::vector<Edits::Observer> observers;
  /// For each embedded Buffer, the shape that it had.
  std::vector<std::pair<Buffer<>, std::vector<sylvite_dimension_t>>> embedded_shapes;
  /// And what had been asked of it.
  std::vector<std::pair<Buffer<>, TableRequest>> embedded_requests;
};

/// Explicit `arguments` must include every Param and ImageParam in use, and may include others. Uses no recursion.
Snapshot snapshot(const Pipeline &pipeline, const std::vector<Argument> *arguments = nullptr);

} // namespace sylvite::ir
