// Params, ImageParams and the constraints on buffers.
#include "arrays/dlpack.h"
#include "arrays/scalars.h"
#include "bindings.h"
#include "language/wrappers.h"

namespace sylvite::python {
namespace {

void set_value(AnyParam &param, nb::handle value) {
  const uint64_t bits = to_scalar(param.type(), value, param.name());
  param.store(param.type(), &bits);
}

void bind_param(nb::module_ &module) {
  nb::class_<AnyParam> param(module, "Param", "A scalar input. Changing its value does not recompile.");
  param.def(
      "__init__",
      [](AnyParam *self, Type type, const std::string &name, std::optional<nb::typed<nb::object, double>> value) {
        AnyParam made(type, name);
        if (value) {
          set_value(made, *value);
        }
        new (self) AnyParam(made);
      },
      "type"_a, "name"_a = "", "value"_a = nb::none());
  param.def("__repr__", [](const AnyParam &self) { return self.name(); });
  add_operators(param);
  param.def("name", &AnyParam::name, "Its name.").def("type", &AnyParam::type, "The type of its value.");
  add_method(param, "set", "Sets the value that realize uses.", set_value, "value"_a);
  add_method(param, "get", "The value, which must have been set.", [](const AnyParam &self) {
    uint64_t bits = 0;
    self.load(self.type(), &bits);
    return from_scalar(self.type(), &bits);
  });
  add_method(
      param, "set_range", "Bounds on the value, checked at each call. None means no bound.",
      [](AnyParam &self, const OptionalExpr &min, const OptionalExpr &max) { self.set_range(min, max); },
      "min"_a.none(), "max"_a.none());
  add_method(
      param, "set_min_value", "The lower bound alone.",
      +[](AnyParam &self, const OptionalExpr &min) { self.set_min_value(min); }, "min"_a.none());
  add_method(
      param, "set_max_value", "The upper bound alone.",
      +[](AnyParam &self, const OptionalExpr &max) { self.set_max_value(max); }, "max"_a.none());
  param.def("min_value", &AnyParam::min_value, "The lower bound, which may be undefined.");
  param.def("max_value", &AnyParam::max_value, "The upper bound, which may be undefined.");
  add_method(
      param, "set_estimate", "The usual value, for the autoscheduler.",
      +[](AnyParam &self, nb::handle value) {
        to_scalar(self.type(), value, self.name());
        const auto estimate = nb::cast<double>(value);
        self.store_estimate(Float(64), &estimate);
      },
      "value"_a);
}

void bind_dimension(nb::module_ &module) {
  const nb::class_<Dimension> type(module, "Dimension",
                                   "One dimension of an input or output. What a setter asks for is checked at each "
                                   "call, and None lifts a constraint.");
  add_method(type, "min", "The first coordinate.", &Dimension::min);
  add_method(type, "extent", "How many coordinates there are.", &Dimension::extent);
  add_method(type, "max", "The last coordinate.", &Dimension::max);
  add_method(type, "stride", "The elements from one coordinate to the next.", &Dimension::stride);
  const auto bind_setter = [&](const char *name, const char *doc, Dimension (Dimension::*set)(const Expr &)) {
    add_method(
        type, name, doc, [set](Dimension &self, const OptionalExpr &value) { return (self.*set)(value); },
        "value"_a.none());
  };
  bind_setter("set_min", "Requires this min.", &Dimension::set_min);
  bind_setter("set_extent", "Requires this extent.", &Dimension::set_extent);
  bind_setter("set_stride", "Requires this stride. Dimension 0 starts with 1; None allows any.",
              &Dimension::set_stride);
  add_method(
      type, "set_bounds", "Requires this min and extent.",
      [](Dimension &self, const OptionalExpr &min, const OptionalExpr &extent) { return self.set_bounds(min, extent); },
      "min"_a.none(), "extent"_a.none());
  add_method(type, "set_estimate", "The usual bounds, for the autoscheduler.", &Dimension::set_estimate, "min"_a,
             "extent"_a);
  add_method(type, "min_estimate", "What set_estimate was given.", &Dimension::min_estimate);
  add_method(type, "extent_estimate", "What set_estimate was given.", &Dimension::extent_estimate);
  add_method(type, "dim", "Another dimension of the same buffer.", &Dimension::dim, "index"_a);
}

void bind_output_image(nb::module_ &module) {
  using Image = OutputImageParam;
  nb::class_<Image> type(module, "OutputImageParam",
                         "A buffer that is passed to a pipeline: its shape as Exprs, and the constraints on it.");
  type.def(nb::init<>());
  add_method(type, "defined", "Whether it stands for a buffer.", &Image::defined);
  add_method(type, "name", "Its name.", &Image::name);
  add_method(type, "type", "The type of its elements.", &Image::type);
  add_method(type, "dimensions", "How many dimensions it has.", &Image::dimensions);
  add_method(type, "dim", "One dimension. Dimension 0 is an array's last axis.", &Image::dim, "index"_a);
  add_method(type, "width", "The extent of dimension 0.", &Image::width);
  add_method(type, "height", "The extent of dimension 1.", &Image::height);
  add_method(type, "channels", "The extent of dimension 2.", &Image::channels);
  add_method(type, "left", "The min of dimension 0.", &Image::left);
  add_method(type, "right", "The max of dimension 0.", &Image::right);
  add_method(type, "top", "The min of dimension 1.", &Image::top);
  add_method(type, "bottom", "The max of dimension 1.", &Image::bottom);
  add_method(type, "host_alignment", "What set_host_alignment promised.", &Image::host_alignment);
  add_method(type, "set_host_alignment", "Promises that the first element, on the host or the GPU, is so aligned.",
             chained(&Image::set_host_alignment), "bytes"_a);
  add_method(type, "set_estimates", "The usual bounds, for the autoscheduler.", chained(&Image::set_estimates),
             "estimates"_a);
  add_method(type, "store_in", "Global, or for an input Constant, from which kernels then read it.",
             chained(&Image::store_in), "memory"_a);
}

void bind_image(nb::module_ &module) {
  nb::class_<ImageParam, OutputImageParam> type(module, "ImageParam",
                                                "A buffer input. Binding another array to it does not recompile.");
  type.def(nb::init<>()).def(nb::init<Type, int, const std::string &>(), "type"_a, "dimensions"_a, "name"_a = "");
  type.def("__getitem__", [](const ImageParam &self, nb::handle key) { return self(to_exprs(subscripts_of(key))); });
  forbid_iteration(type);
  add_method(
      type, "set", "Binds a Buffer or an array, with no copy, for realize.",
      [](ImageParam &self, nb::handle array) { self.set(to_buffer(array, self.name())); }, "array"_a);
  add_method(type, "get", "The Buffer that is bound, which may be undefined.", &ImageParam::get);
  add_method(type, "reset", "Lets go of the Buffer.", &ImageParam::reset);
  add_method(type, "trace_loads", "Prints each read of the image.", &ImageParam::trace_loads);
  add_wrappers<ImageParam>(type);
  add_method(type, "set_max_size_in_bytes", "The most that it may span, which is the room that it gets in Constant.",
             chained(&ImageParam::set_max_size_in_bytes), "bytes"_a);
  add_method(type, "set_immutable", "Promises that no Buffer is written once passed here, so that it is copied once.",
             chained(&ImageParam::set_immutable), "is_immutable"_a = true);
  add_method(type, "add_trace_tag", "A trace starts with the tags.", chained(&ImageParam::add_trace_tag), "tag"_a);
}

void bind_argument(nb::module_ &module) {
  nb::class_<Argument> type(module, "Argument", "An entry in the argument list of a compiled function.");
  type.def(nb::init<std::string, Argument::Kind, Type, int>(), "name"_a, "kind"_a, "type"_a, "dimensions"_a);
  type.def(nb::init<>()).def(nb::init<const Argument &>(), "input"_a);
  type.def_ro("name", &Argument::name, "Its name.").def_ro("kind", &Argument::kind, "Scalar, input or output.");
  type.def_ro("type", &Argument::type, "The type of its value or elements.");
  type.def_ro("dimensions", &Argument::dimensions, "0 for a scalar.");
  type.def("__repr__", [](const Argument &self) { return self.name; });
  add_method(type, "is_buffer", "Whether it is an array.", &Argument::is_buffer);
  add_method(type, "is_scalar", "Whether it is a number.", &Argument::is_scalar);
  add_method(type, "is_input", "Whether the pipeline reads it.", &Argument::is_input);
  add_method(type, "is_output", "Whether the pipeline fills it.", &Argument::is_output);
}

} // namespace

void bind_params(nb::module_ &module) {
  bind_param(module);
  bind_dimension(module);
  bind_output_image(module);
  bind_image(module);
  bind_argument(module);
}

} // namespace sylvite::python
