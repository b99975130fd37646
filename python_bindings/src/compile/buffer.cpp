// Buffer: an array of Sylvite's own, or a view of a framework's.
#include <algorithm>

#include "arrays/dlpack.h"
#include "arrays/launch.h"
#include "arrays/scalars.h"
#include "arrays/tensors.h"
#include "bindings.h"
#include "lang/program/parameter.h"
#include "language/wrappers.h"
#include "runtime/buffer/allocation.h"

namespace sylvite::python {
namespace {

using Data = Runtime::Buffer<>;
using Context = const sylvite_context_t *;
using Ints = const std::vector<int> &;
using Rectangle = const std::vector<std::pair<int, int>> &;

Buffer<> view_of(const Buffer<> &buffer, const Data &data) {
  return with_origin(data, "", origin_of(buffer));
}

Data reversed(Data data) {
  for (int d = 0; d < data.dimensions() / 2; d++) {
    data.transpose(d, data.dimensions() - 1 - d);
  }
  return data;
}

Type checked(Type type) {
  ir::check_value_type(type, "A Buffer");
  return type;
}

void wait_for(const Buffer<> &buffer) {
  call_runtime(device_of(buffer), [&](Context quiet) { return buffer.device_sync(quiet); });
}

/// Its contents on the host: a copy if it has no host memory.
Data on_the_host(const Buffer<> &buffer) {
  if (const std::shared_ptr<const Origin> origin = origin_of(buffer)) {
    before_reading(*origin);
  }
  Data data = *buffer.get();
  const int device = device_of(buffer);
  if (data.is_bounds_query()) {
    throw RuntimeError("This Buffer has no memory. Call allocate() first.", sylvite_error_code_host_is_null);
  }
  if (device == on_host) {
    call_runtime(device, [&](Context quiet) { return data.copy_to_host(quiet); });
    return data;
  }
  const uint64_t address = data.raw_buffer()->device;
  data.allocate();
  if (data.number_of_elements() > 0) {
    call_runtime(device, [&](Context quiet) {
      int code = data.device_wrap_native(nullptr, address, quiet);
      code = code != 0 ? code : data.copy_to_host(quiet);
      return code != 0 ? code : data.device_detach_native(quiet);
    });
  }
  return data;
}

/// Every method that changes elements does so through this.
void modify(Buffer<> &buffer, ir::Callback<void(Data &)> change) {
  if (const std::shared_ptr<const Origin> origin = origin_of(buffer)) {
    if (origin->is_read_only) {
      throw RuntimeError("This Buffer is a view of a read-only array. Write to a copy().", sylvite_error_code_bad_type);
    }
    before_reading(*origin);
    before_writing(*origin, "This Buffer's tensor");
  }
  change(*buffer.get());
  after_writing(buffer);
}

void fill(Data &data, nb::handle value) {
  struct Untyped : Data {
    using Data::fill_with;
  };
  const uint64_t bits = to_scalar(data.type(), value, "An element of this Buffer");
  (data.*&Untyped::fill_with)(&bits);
}

/// The one element at integer coordinates.
Data element_of(const Data &data, const std::vector<nb::handle> &position) {
  if (std::ssize(position) != data.dimensions()) {
    throw nb::index_error(ir::concat("The Buffer has ", data.dimensions(), " dimensions, but was given ",
                                     position.size(), " coordinates.")
                              .c_str());
  }
  Data element = data;
  for (int d = 0; d < data.dimensions(); d++) {
    const std::optional<int> at = as_small_int(position[d]);
    if (!at || *at < data.dim(d).min() || *at > data.dim(d).max()) {
      throw nb::index_error(ir::concat("Dimension ", d, " of the Buffer runs from ", data.dim(d).min(), " to ",
                                       data.dim(d).max(), ", so it has no ", nb::repr(position[d]).c_str(), ".")
                                .c_str());
    }
    element.crop(d, *at, 1);
  }
  return element;
}

Any read(const Buffer<> &self, nb::handle key) {
  const std::vector<nb::handle> position = subscripts_of(key);
  if (!std::ranges::all_of(position, is_integer)) {
    return nb::borrow<Any>(nb::cast(self(to_exprs(position))));
  }
  const Data element = on_the_host(view_of(self, element_of(*self.get(), position)));
  return from_scalar(self.type(), element.raw_buffer()->host);
}

void bind_constructors(nb::class_<Buffer<>> &type) {
  type.def(nb::init<>());
  type.def(
      "__init__",
      [](Buffer<> *self, Type element, Ints sizes, const std::string &name) {
        new (self) Buffer<>(checked(element), sizes, name);
      },
      "type"_a, "sizes"_a, "name"_a = "");
  type.def(
      "__init__",
      [](Buffer<> *self, Type element, Ints sizes, Ints order, const std::string &name) {
        new (self) Buffer<>(checked(element), sizes, order, name);
      },
      "type"_a, "sizes"_a, "storage_order"_a, "name"_a = "");
  type.def(
      "__init__",
      [](Buffer<> *self, nb::handle array, const std::string &name, bool reverse_axes) {
        const Buffer<> source = to_buffer(array, name.empty() ? "The array" : name);
        new (self)
            Buffer<>(with_origin(reverse_axes ? *source.get() : reversed(*source.get()), name, origin_of(source)));
      },
      "array"_a, "name"_a = "", "reverse_axes"_a = true);
  add_function(
      type, "make_on_device", "A new Buffer with memory on this GPU alone, which frameworks take with no copy.",
      [](Type element, Ints sizes, int device, const std::string &name) {
        if (device < 0) {
          throw nb::value_error("The number of a GPU cannot be negative.");
        }
        Data data(checked(element), nullptr, sizes);
        call_runtime(device, [&](Context quiet) { return data.device_malloc(nullptr, quiet); });
        return with_origin(data, name, share({{}, {}, device}));
      },
      "type"_a, "sizes"_a, "device"_a = 0, "name"_a = "");
  add_function(
      type, "make_bounds_query", "A Buffer with no memory. A call fills in the shape that it needs of it.",
      [](Type element, Ints sizes, const std::string &name) {
        return Buffer<>(Data(checked(element), nullptr, sizes), name);
      },
      "type"_a, "sizes"_a, "name"_a = "");
  add_function(
      type, "make_scalar", "A new Buffer of no dimensions.",
      [](Type element, const std::string &name) { return Buffer<>::make_scalar(checked(element), name); }, "type"_a,
      "name"_a = "");
  add_function(
      type, "make_interleaved", "A new image whose channels, dimension 2, are innermost.",
      [](Type element, int width, int height, int channels, const std::string &name) {
        return Buffer<>::make_interleaved(checked(element), width, height, channels, name);
      },
      "type"_a, "width"_a, "height"_a, "channels"_a, "name"_a = "");
  add_function(
      type, "make_with_shape_of", "A new Buffer on the host with another's type, bounds and storage order.",
      [](const Buffer<> &other, const std::string &name) {
        return Buffer<>::make_with_shape_of(other, nullptr, nullptr, name);
      },
      "other"_a, "name"_a = "");
}

/// For a method of Runtime::Buffer that changes nothing.
template <class Result>
auto query(Result (Runtime::BufferBase::*method)() const) {
  return [method](const Buffer<> &self) { return (self.get()->*method)(); };
}

void bind_shape(nb::module_ &module, nb::class_<Buffer<>> &type) {
  using Bounds = Data::Dimension;
  const nb::class_<Bounds> bounds(module, "BufferDimension", "One dimension of a Buffer.");
  add_method(bounds, "min", "The first coordinate.", &Bounds::min);
  add_method(bounds, "max", "The last coordinate.", &Bounds::max);
  add_method(bounds, "extent", "How many coordinates there are.", &Bounds::extent);
  add_method(bounds, "stride", "The elements from one coordinate to the next.", &Bounds::stride);

  add_method(type, "defined", "Whether it has a shape.", &Buffer<>::defined);
  add_method(type, "name", "Its name.", &Buffer<>::name);
  add_method(type, "set_name", "Renames it.", &Buffer<>::set_name, "name"_a);
  add_method(type, "type", "The type of its elements.", &Buffer<>::type);
  add_method(type, "same_as", "Whether the two are one Buffer.", &Buffer<>::same_as<void, AnyDims>);
  add_method(
      type, "dim", "One dimension. Dimension 0 is an array's last axis.",
      [](const Buffer<> &self, int d) { return self.dim(d); }, "index"_a);
  add_method(type, "dimensions", "How many dimensions it has.", query(&Data::dimensions));
  add_method(type, "width", "The extent of dimension 0.", query(&Data::width));
  add_method(type, "height", "The extent of dimension 1.", query(&Data::height));
  add_method(type, "channels", "The extent of dimension 2.", query(&Data::channels));
  add_method(type, "left", "The min of dimension 0.", query(&Data::left));
  add_method(type, "right", "The max of dimension 0.", query(&Data::right));
  add_method(type, "top", "The min of dimension 1.", query(&Data::top));
  add_method(type, "bottom", "The max of dimension 1.", query(&Data::bottom));
  add_method(type, "number_of_elements", "The product of the extents.", query(&Data::number_of_elements));
  add_method(type, "size_in_bytes", "The bytes from its lowest element to its highest.", query(&Data::size_in_bytes));
  add_method(type, "is_bounds_query", "Whether it has no memory.", query(&Data::is_bounds_query));
  add_method(
      type, "contains", "Whether it has an element at these coordinates.",
      [](const Buffer<> &self, Ints position) { return self.contains(position); }, "position"_a);
  type.def("__repr__", [](const Buffer<> &self) {
    if (!self.defined()) {
      return std::string("<Buffer, undefined>");
    }
    std::vector<int> sizes(self.dimensions());
    for (int d = 0; d < self.dimensions(); d++) {
      sizes[d] = self.extent(d);
    }
    const int device = device_of(self);
    return ir::concat("<Buffer ", self.name(), " of ", self.type(), ", sizes [", ir::join(sizes), "]",
                      device == on_host ? "" : ir::concat(", on GPU ", device), ">");
  });
}

/// Binds a change of shape twice: in place, and as a new view.
template <class... Args, class... Names>
void bind_view(nb::handle type, const char *in_place, const char *as_view, const char *doc,
               void (*change)(Data &, Args...), const Names &...names) {
  add_method(type, in_place, doc, [change](Buffer<> &self, Args... args) { change(*self.get(), args...); }, names...);
  add_method(
      type, as_view, ir::concat("A new view of the same memory: see ", in_place, ".").c_str(),
      [change](const Buffer<> &self, Args... args) {
        Data data = *self.get();
        change(data, args...);
        return view_of(self, data);
      },
      names...);
}

void bind_views(nb::handle type) {
  bind_view(
      type, "crop", "cropped", "Narrows one dimension.",
      +[](Data &data, int d, int min, int extent) { data.crop(d, min, extent); }, "dimension"_a, "min"_a, "extent"_a);
  bind_view(
      type, "crop", "cropped", "Narrows the leading dimensions, each to a min and an extent.",
      +[](Data &data, Rectangle bounds) { data.crop(bounds); }, "bounds"_a);
  bind_view(
      type, "translate", "translated", "Moves the coordinates of one dimension.",
      +[](Data &data, int d, int delta) { data.translate(d, delta); }, "dimension"_a, "delta"_a);
  bind_view(
      type, "translate", "translated", "Moves the coordinates of the leading dimensions.",
      +[](Data &data, Ints deltas) { data.translate(deltas); }, "deltas"_a);
  bind_view(
      type, "transpose", "transposed", "Swaps two dimensions.",
      +[](Data &data, int first, int second) { data.transpose(first, second); }, "first"_a, "second"_a);
  bind_view(
      type, "transpose", "transposed", "Dimension i becomes what dimension order[i] was.",
      +[](Data &data, Ints order) { data.transpose(order); }, "order"_a);
  bind_view(
      type, "slice", "sliced", "Removes a dimension, keeping the elements at a position, or else at its min.",
      +[](Data &data, int d, std::optional<int> position) { data.slice(d, position.value_or(data.min(d))); },
      "dimension"_a, "position"_a = nb::none());
  bind_view(
      type, "embed", "embedded", "Inserts a dimension with one coordinate.",
      +[](Data &data, int d, int position) { data.embed(d, position); }, "dimension"_a, "position"_a = 0);
  add_method(
      type, "set_min", "Moves the coordinates so that they start here.",
      +[](Buffer<> &self, Ints mins) { self.set_min(mins); }, "mins"_a);
  add_method(type, "reverse_axes", "A new view of the same memory, with its dimensions in the opposite order.",
             [](const Buffer<> &self) { return view_of(self, reversed(*self.get())); });
  add_method(type, "add_dimension", "Appends a dimension of extent 1.", +[](Buffer<> &self) { self.add_dimension(); });
}

void bind_contents(nb::class_<Buffer<>> &type) {
  type.def("__getitem__", read);
  type.def("__setitem__", [](Buffer<> &self, nb::handle key, nb::handle value) {
    modify(self, [&](Data &data) {
      Data element = element_of(data, subscripts_of(key));
      fill(element, value);
    });
  });
  type.def("__iter__", [](nb::pointer_and_handle<Buffer<>> self) { return nb::iter(self.h.attr("__array__")()); });
  add_method(
      type, "numpy_view",
      "A NumPy array of the same memory. Dimension 0 is its last axis, or without reverse_axes its first.",
      [](nb::pointer_and_handle<Buffer<>> self, bool reverse_axes) {
        nb::object array = self.h.attr("__array__")(nb::none(), false);
        return nb::borrow<Any>(reverse_axes ? array : nb::getattr(array, "T"));
      },
      "reverse_axes"_a = true);
  add_method(
      type, "for_each_element", "Calls a function with the list of each element's coordinates.",
      [](const Buffer<> &self, const nb::callable &function) {
        const Data data = *self.get();
        data.for_each_element(
            [&](const int *position) { function(nb::cast(std::vector<int>(position, position + data.dimensions()))); });
      },
      "function"_a);
  add_method(
      type, "fill", "Sets every element, on the host.",
      [](nb::pointer_and_handle<Buffer<>> self, nb::handle value) {
        modify(*self.p, [&](Data &data) { fill(data, value); });
        return nb::borrow<Self>(self.h);
      },
      "value"_a);
  add_method(
      type, "all_equal", "Whether every element has this value.",
      [](nb::pointer_and_handle<Buffer<>> self, nb::handle value) {
        const uint64_t bits = to_scalar(self.p->type(), value, "An element of this Buffer");
        return nb::cast<bool>(array_helper("all_equal")(self.h, from_scalar(self.p->type(), &bits)));
      },
      "value"_a);
  add_method(type, "copy", "A new, dense Buffer on the host with the same contents.",
             [](const Buffer<> &self) { return Buffer<>(on_the_host(self).copy()); });
  add_method(
      type, "copy_from", "Copies, to the host, the elements of a Buffer or an array whose coordinates this one has.",
      [](Buffer<> &self, nb::handle source) {
        modify(self, [&](Data &data) { data.copy_from(on_the_host(to_buffer(source, "The source"))); });
      },
      "source"_a);
  add_method(type, "store_in", "Where the kernels of a Func that reads it find it: Global or Constant.",
             chained(&Buffer<>::store_in), "memory"_a);
  add_method(type, "set_immutable", "Promises such Funcs that it is not written once they have been compiled.",
             chained(&Buffer<>::set_immutable), "is_immutable"_a = true);
}

/// Unlike C++'s copy_to_device, it does not keep the buffer there.
int upload(Data &data, Context quiet) {
  return runtime::run_as_call(quiet, [&](runtime::Call &call) {
    runtime::Allocation::of(*data.raw_buffer())->copy_to_device(call, *data.raw_buffer(), "a buffer");
  });
}

void bind_memory(nb::handle type) {
  add_method(
      type, "allocate", "Gives a bounds query host memory for its shape.", +[](Buffer<> &self) {
        if (!self.is_bounds_query()) {
          throw RuntimeError("This Buffer already has memory.");
        }
        self.allocate();
      });
  add_method(
      type, "deallocate", "Lets go of its memory, and keeps its shape.", +[](Buffer<> &self) { self.deallocate(); });
  add_method(type, "host_dirty", "Whether the host has the newer contents.", query(&Data::host_dirty));
  add_method(type, "device_dirty", "Whether the GPU has the newer contents.", query(&Data::device_dirty));
  add_method(type, "has_device_allocation", "Whether it has memory on a GPU.", query(&Data::has_device_allocation));
  add_method(
      type, "set_host_dirty", "Reports a write through an array, which only a Buffer that is kept on the device needs.",
      +[](Buffer<> &self, bool value) { self.set_host_dirty(value); }, "value"_a = true);
  add_method(
      type, "set_device_dirty", "Reports a write to its device memory by a kernel of your own.",
      +[](Buffer<> &self, bool value) { self.set_device_dirty(value); }, "value"_a = true);
  add_method(type, "device_sync", "Waits for the GPU.", wait_for);

  using Action = int (*)(Data &, Context);
  const auto running = [](Action action) {
    return [action](Buffer<> &self) {
      call_runtime(device_of(self), [&](Context quiet) { return action(*self.get(), quiet); });
    };
  };
  const auto bind_upload = [&](const char *name, const char *doc, Action action) {
    add_method(
        type, name, doc,
        [run = running(action)](Buffer<> &self, const Target & /*target*/) {
          if (self.is_bounds_query()) {
            throw RuntimeError("This Buffer has no memory. Call allocate() first, or use make_on_device.");
          }
          run(self);
        },
        "target"_a = nb::none());
  };
  bind_upload("copy_to_device", "Uploads it now. Later writes through an array are still seen: see keep_on_device.",
              upload);
  add_method(
      type, "keep_on_device",
      "Uploads it. From then on, calls neither upload an array that shares its host memory nor copy results back to "
      "one: use set_host_dirty and copy_to_host. False copies back, and restores the default.",
      [](nb::pointer_and_handle<Buffer<>> self, bool keep) {
        call_runtime(device_of(*self.p), [&](Context quiet) { return self.p->keep_on_device(keep, quiet); });
        return nb::borrow<Self>(self.h);
      },
      "keep"_a = true);
  bind_upload("device_malloc", "Gives it memory on the GPU.",
              [](Data &data, Context quiet) { return data.device_malloc(nullptr, quiet); });
  add_method(type, "copy_to_host", "Brings its host memory up to date.",
             running([](Data &data, Context quiet) { return data.copy_to_host(quiet); }));
  add_method(type, "device_free", "Copies a newer result back, and frees its device memory.",
             running([](Data &data, Context quiet) {
               if (!data.raw_buffer()->host) {
                 throw RuntimeError("This Buffer has no host memory to fall back on. Delete it to free its memory.");
               }
               return data.device_free(quiet);
             }));
  type.attr("device_deallocate") = type.attr("device_free");
}

void bind_protocols(nb::class_<Buffer<>> &type) {
  using Pair = std::optional<std::pair<int, int>>;
  type.def("__dlpack_device__", dlpack_device);
  type.def(
      "__dlpack__",
      [](const Buffer<> &self, const Any &stream, Pair max_version, Pair device, std::optional<bool> copy) {
        const std::pair<int, int> host = dlpack_device(Buffer<>()), own = dlpack_device(self);
        const std::pair<int, int> wanted = device.value_or(own);
        const bool is_copy = copy.value_or(wanted != own);
        if (is_copy ? wanted != host : wanted != own) {
          throw nb::buffer_error("A Buffer can be shared where it is, or copied to the CPU.");
        }
        // Nothing records which stream wrote it last.
        if (wanted != host && !stream.equal(nb::int_(-1))) {
          wait_for(self);
        }
        const Buffer<> exported = is_copy ? Buffer<>(on_the_host(self).copy()) : self;
        return nb::borrow<Any>(to_dlpack(exported, max_version && max_version->first >= 1, is_copy));
      },
      nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(), "dl_device"_a = nb::none(),
      "copy"_a = nb::none());
  type.def_prop_ro(
      "__cuda_array_interface__",
      [](const Buffer<> &self) {
        if (device_of(self) == on_host) {
          throw nb::attribute_error("Only a Buffer that is on a GPU alone has a __cuda_array_interface__.");
        }
        // Nothing records which stream wrote it last.
        wait_for(self);
        const bool is_read_only = origin_of(self)->is_read_only;
        return nb::borrow<Any>(array_helper("cuda_interface")(nb::cast(self), self.raw_buffer()->device, is_read_only));
      },
      "For libraries that take a GPU's arrays by this protocol. It waits for the GPU.");
  type.def(
      "__array__",
      [](const Buffer<> &self, const Any &dtype, std::optional<bool> copy) {
        if (device_of(self) != on_host && copy == false) {
          throw nb::value_error("This Buffer is on the GPU, so NumPy cannot have it without a copy.");
        }
        const std::shared_ptr<const Origin> origin = device_of(self) == on_host ? origin_of(self) : nullptr;
        const Buffer<> view = with_origin(on_the_host(self), "", origin);
        const nb::capsule exposure(new runtime::HostView(*view.get()),
                                   [](void *held) noexcept { delete static_cast<runtime::HostView *>(held); });
        const auto address = reinterpret_cast<uintptr_t>(view.raw_buffer()->host);
        return nb::borrow<Any>(
            array_helper("to_numpy")(nb::cast(view), exposure, address, origin && origin->is_read_only, dtype, copy));
      },
      "dtype"_a = nb::none(), "copy"_a = nb::none());
}

} // namespace

void bind_buffer(nb::module_ &module) {
  nb::class_<Buffer<>> type(module, "Buffer",
                            "An array that definitions can read and pipelines can fill. Buffer(type, sizes) allocates "
                            "one, and Buffer(array) shares the memory of a NumPy, PyTorch, CuPy or JAX array, whose "
                            "last axis is dimension 0. buffer[x, y] is an element for ints, and otherwise an Expr.");
  bind_constructors(type);
  bind_shape(module, type);
  bind_views(type);
  bind_contents(type);
  bind_memory(type);
  bind_protocols(type);
}

} // namespace sylvite::python
