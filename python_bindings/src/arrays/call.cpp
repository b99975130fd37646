#include "arrays/call.h"

#include <algorithm>

#include "arrays/dlpack.h"
#include "arrays/launch.h"
#include "arrays/scalars.h"
#include "arrays/tensors.h"
#include "compile/jit/realize.h"
#include "lang/algorithm/access.h"
#include "lang/program/in_place_outputs.h"
#include "lang/program/parameter.h"
#include "lang/program/snapshot.h"

namespace sylvite::python {
namespace {

[[noreturn]] void refuse_arguments(const std::string &problem, const std::vector<Argument> &arguments) {
  std::vector<std::string> names;
  names.reserve(arguments.size());
  for (const Argument &argument : arguments) {
    names.push_back(argument.name);
  }
  throw nb::type_error(
      ir::concat(problem, ", but the pipeline takes ", names.size(), ": ", ir::join(names), ".").c_str());
}

/// An object for each argument, and then the stream.
std::vector<nb::handle> match_arguments(const std::vector<Argument> &arguments, const nb::args &positional,
                                        const nb::kwargs &keywords) {
  if (positional.size() > arguments.size()) {
    refuse_arguments(ir::concat("The call has ", positional.size(), " arguments"), arguments);
  }
  std::vector<nb::handle> objects(arguments.size() + 1);
  std::ranges::copy(positional, objects.begin());
  objects.back() = nb::none();
  for (const auto &[key, value] : keywords) {
    const auto name = nb::cast<std::string>(key);
    const size_t place = std::ranges::find(arguments, name, &Argument::name) - arguments.begin();
    if (place == arguments.size() ? name != "stream" : objects[place].is_valid()) {
      refuse_arguments(ir::concat("The call gives ", name, place == arguments.size() ? "" : " twice"), arguments);
    }
    objects[place] = value;
  }
  for (size_t i = 0; i < arguments.size(); i++) {
    if (!objects[i].is_valid()) {
      refuse_arguments("The call lacks " + arguments[i].name, arguments);
    }
  }
  return objects;
}

std::optional<std::vector<int>> as_sizes(nb::handle outputs) {
  if (!is_list(outputs) || !std::ranges::all_of(items_of(outputs), is_integer)) {
    return std::nullopt;
  }
  std::vector<int> sizes;
  for (const nb::handle item : items_of(outputs)) {
    sizes.push_back(static_cast<int>(to_scalar(Int(32), item, "A size")));
  }
  return sizes;
}

std::vector<Buffer<>> to_outputs(nb::handle outputs) {
  std::vector<Buffer<>> buffers;
  for (const nb::handle item : subscripts_of(outputs)) {
    buffers.push_back(to_buffer(item, "The output of realize"));
  }
  return buffers;
}

/// As Pipeline::realize, but the results stay on the GPU.
std::vector<Buffer<>> realize_on_device(Pipeline &pipeline, const std::vector<int> &sizes, const Target &target,
                                        Launch &launch) {
  std::vector<Buffer<>> outputs;
  for (const Func &func : pipeline.outputs()) {
    for (const Type type : func.types()) {
      outputs.emplace_back(type, static_cast<void *>(nullptr), sizes, func.name());
    }
  }
  // A schedule may compute more than was asked for.
  launch.run([&](JITUserContext *context) {
    if (!ir::jit_target_of(pipeline, target).has_feature(Target::NoBoundsQuery)) {
      pipeline.realize(context, Realization(outputs), target);
    }
  });
  for (Buffer<> &output : outputs) {
    call_runtime(launch.device(),
                 [&](const sylvite_context_t *quiet) { return output.get()->device_malloc(nullptr, quiet); });
    output = with_origin(*output.get(), output.name(), share({{}, {}, launch.device()}));
  }
  launch.run([&](JITUserContext *context) { pipeline.realize(context, Realization(outputs), target); });
  for (Buffer<> &output : outputs) {
    call_runtime(launch.device(), [&](const sylvite_context_t *quiet) { return output.device_sync(quiet); });
    for (size_t d = 0; d < sizes.size(); d++) {
      output.crop(static_cast<int>(d), 0, sizes[d]);
    }
  }
  return outputs;
}

} // namespace

BoundCallable::BoundCallable(Callable compiled, const Pipeline &pipeline)
    : callable(std::move(compiled)), device_buffers(device_buffers_of(pipeline, false)),
      has_immutable_input(std::ranges::any_of(pipeline.infer_arguments(),
                                              [](const Argument &argument) {
                                                const auto &parameter = ir::Access::parameter(argument);
                                                return parameter && parameter->table.is_immutable;
                                              })),
      is_updated_in_place(ir::in_place_outputs(ir::snapshot(pipeline).program)) {}

void call(const BoundCallable &self, const nb::args &positional, const nb::kwargs &keywords) {
  const std::vector<Argument> &arguments = self.callable.arguments();
  const std::vector<nb::handle> objects = match_arguments(arguments, positional, keywords);
  // What the values point to.
  struct Storage {
    uint64_t scalar = 0;
    ImportedArray array;
    std::optional<Runtime::Buffer<>> tracked;
  };
  std::vector<Storage> storage(arguments.size());
  std::vector<Callable::Value> values;
  values.reserve(arguments.size());

  Launch launch(objects.back());
  for (size_t i = 0; i < arguments.size(); i++) {
    const Argument &argument = arguments[i];
    if (argument.is_scalar()) {
      storage[i].scalar = to_scalar(argument.type, objects[i], argument.name);
      values.emplace_back(argument.type, &storage[i].scalar);
    } else if (const Buffer<> *buffer = instance<Buffer<>>(objects[i])) {
      launch.add_buffer(*buffer, argument.name, argument.is_output());
      values.emplace_back(*buffer);
    } else {
      ImportedArray &array = storage[i].array = import_array(objects[i], argument.name, Lifetime::Borrowed);
      // A Buffer frees the device memory that a host array is given, but costs more than a descriptor.
      sylvite_buffer_t *descriptor = array.origin.device == on_host || self.has_immutable_input
                                         ? storage[i].tracked.emplace(array.descriptor).raw_buffer()
                                         : &array.descriptor;
      launch.add_array(array.origin, argument.name, argument.is_output());
      values.emplace_back(descriptor);
    }
  }
  for (const Buffer<> &buffer : self.device_buffers) {
    launch.add_buffer(buffer, buffer.name(), false);
  }
  launch.run([&](JITUserContext *context) { self.callable.call(context, values.data(), values.size()); });
  for (size_t i = arguments.size() - self.is_updated_in_place.size(); i < arguments.size(); i++) {
    const Buffer<> *buffer = instance<Buffer<>>(objects[i]);
    buffer ? after_writing(*buffer) : after_writing(storage[i].array.origin);
  }
}

Any realize(Pipeline pipeline, nb::handle outputs, const Target &target, nb::handle stream) {
  static const std::string output_name = "The output of realize";
  const std::optional<std::vector<int>> sizes = as_sizes(outputs);
  std::vector<Buffer<>> buffers = sizes ? std::vector<Buffer<>>() : to_outputs(outputs);
  const std::vector<Buffer<>> inputs = device_buffers_of(pipeline, true);
  Launch launch(stream);
  for (const Buffer<> &input : inputs) {
    launch.add_buffer(input, input.name(), false);
  }
  if (!sizes) {
    for (const Buffer<> &output : buffers) {
      launch.add_buffer(output, output_name, true);
    }
    launch.run([&](JITUserContext *context) { pipeline.realize(context, Realization(buffers), target); });
    for (const Buffer<> &output : buffers) {
      after_writing(output);
    }
    return nb::borrow<Any>(nb::none());
  }
  if (launch.device() != on_host) {
    buffers = realize_on_device(pipeline, *sizes, target, launch);
  } else {
    launch.run([&](JITUserContext *context) {
      const Realization results = pipeline.realize(context, *sizes, target);
      for (size_t i = 0; i < results.size(); i++) {
        buffers.push_back(results[i]);
      }
    });
  }
  return nb::borrow<Any>(buffers.size() == 1 ? nb::cast(buffers[0]) : nb::tuple(nb::cast(buffers)));
}

Schedule tune(const Pipeline &pipeline, nb::handle outputs, double seconds, const Target &target) {
  std::vector<Buffer<>> buffers = to_outputs(outputs);
  Launch launch{nb::none()};
  for (const std::vector<Buffer<>> &each : {device_buffers_of(pipeline, true), buffers}) {
    std::ranges::for_each(each, [&](const Buffer<> &buffer) { launch.add_buffer(buffer, buffer.name(), false); });
  }
  Schedule schedule;
  launch.run([&](JITUserContext * /*context*/) {
    // The candidates run on the default stream, so the arrays must be complete.
    if (launch.device() != on_host) {
      sylvite_device_sync(nullptr, nullptr);
    }
    schedule = pipeline.tune(Realization(buffers), seconds, target);
  });
  return schedule;
}

void infer_input_bounds(Pipeline pipeline, nb::handle outputs, const Target &target) {
  const std::optional<std::vector<int>> sizes = as_sizes(outputs);
  const Realization buffers(sizes ? std::vector<Buffer<>>() : to_outputs(outputs));
  const ReleasedGil no_gil;
  sizes ? pipeline.infer_input_bounds(*sizes, target) : pipeline.infer_input_bounds(buffers, target);
}

} // namespace sylvite::python
