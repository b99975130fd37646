#include "arrays/dlpack.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/tuple.h>

#include "arrays/launch.h"
#include "arrays/tensors.h"
#include "bindings.h"
#include "runtime/buffer/allocation.h"
#include "runtime/call/failure.h"
#include "runtime/device/driver.h"

namespace sylvite::python {
namespace {

template <class Managed>
constexpr const char *capsule_name = std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

/// What a class's `__dlpack_c_exchange_api__` points to. It takes a hundredth of the time of `__dlpack__`.
const DLPackExchangeAPI *exchange_api(nb::handle array) {
  // The protocol lets us remember the answer for a class. Holding the class keeps its address from being reused.
  static PyObject *last_class = nullptr;
  static const DLPackExchangeAPI *last_api = nullptr;
  if (array.type().is(last_class)) {
    return last_api;
  }
  const nb::object capsule = nb::getattr(array.type(), "__dlpack_c_exchange_api__", nb::none());
  const char *name = "dlpack_exchange_api";
  const auto *header = PyCapsule_IsValid(capsule.ptr(), name) != 0
                           ? static_cast<const DLPackExchangeAPIHeader *>(PyCapsule_GetPointer(capsule.ptr(), name))
                           : nullptr;
  while (header && header->version.major != DLPACK_MAJOR_VERSION) {
    header = header->prev_api;
  }
  const auto *api = last_api = reinterpret_cast<const DLPackExchangeAPI *>(header);
  Py_XDECREF(std::exchange(last_class, array.type().inc_ref().ptr()));
  return api;
}

void check_python(int status) {
  if (status != 0) {
    throw nb::python_error();
  }
}

Type element_type(DLDataType dtype, const std::string &what) {
  const auto code = static_cast<DLDataTypeCode>(dtype.code);
  const bool is_whole_bytes = dtype.bits >= 8 && dtype.bits <= 64 && std::has_single_bit(dtype.bits);
  if (dtype.lanes == 1 && is_whole_bytes) {
    if (code == kDLInt || code == kDLUInt) {
      return code == kDLInt ? Int(dtype.bits) : UInt(dtype.bits);
    }
    if (code == kDLFloat && dtype.bits >= 16) {
      return Float(dtype.bits);
    }
    if (code == kDLBfloat && dtype.bits == 16) {
      return BFloat(16);
    }
    // These have DLPack's own codes.
    if (const Type type(dtype.code, dtype.bits); type.is_float8() && dtype.bits == 8) {
      return type;
    }
    if (code == kDLBool && dtype.bits == 8) {
      return Bool();
    }
  }
  throw nb::type_error(
      (what + " has elements of a type that Sylvite lacks (DLPack code " + std::to_string(dtype.code) + ", " +
       std::to_string(dtype.bits) +
       " bits). It takes bool, integers, float8_e4m3fn, float8_e5m2, float16, bfloat16, float32 and float64.")
          .c_str());
}

/// CuPy divides a negative stride by the element's size as if it were unsigned.
int64_t stride_of(const DLTensor &tensor, int axis) {
  const int bytes = tensor.dtype.bits / 8;
  return static_cast<int64_t>(static_cast<uint64_t>(tensor.strides[axis]) * bytes) / bytes;
}

/// Frameworks give an axis of one element, or of an empty array, any stride at all. So a contiguous array gets the
/// strides that a pipeline expects of one.
std::vector<sylvite_dimension_t> shape_of(const DLTensor &tensor, const std::string &what) {
  bool is_contiguous = true, is_empty = false;
  uint64_t dense = 1;
  for (int axis = tensor.ndim; tensor.strides && axis-- > 0; dense *= tensor.shape[axis]) {
    is_contiguous = is_contiguous && (tensor.shape[axis] == 1 || static_cast<uint64_t>(tensor.strides[axis]) == dense);
    is_empty = is_empty || tensor.shape[axis] == 0;
  }
  std::vector<sylvite_dimension_t> shape;
  shape.reserve(tensor.ndim);
  int64_t next = 1;
  for (int axis = tensor.ndim; axis-- > 0;) {
    const int64_t extent = tensor.shape[axis];
    int64_t stride = is_contiguous || is_empty ? next : stride_of(tensor, axis);
    stride = extent <= 1 && !std::in_range<int32_t>(stride) ? 0 : stride;
    if (!std::in_range<int32_t>(extent) || !std::in_range<int32_t>(stride)) {
      throw RuntimeError("Axis " + std::to_string(axis) + " of " + what + " has " + std::to_string(extent) +
                             " elements and a stride of " + std::to_string(stride) + ", but each must fit in 32 bits.",
                         sylvite_error_code_buffer_extents_too_large);
    }
    shape.emplace_back(0, extent, stride);
    next = extent > 1 ? stride * extent : next;
  }
  return shape;
}

int device_number(DLDevice device, const std::string &what) {
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) {
    return device.device_id;
  }
  if (device.device_type != kDLCPU && device.device_type != kDLCUDAHost) {
    throw RuntimeError(what + " is on a device of DLPack type " + std::to_string(device.device_type) +
                           ", but Sylvite takes arrays on the CPU or on an NVIDIA GPU.",
                       sylvite_error_code_incompatible_device_interface);
  }
  return on_host;
}

ImportedArray describe(const DLTensor &tensor, Origin origin, const std::string &what) {
  origin.device = device_number(tensor.device, what);
  std::vector<sylvite_dimension_t> shape = shape_of(tensor, what);
  sylvite_buffer_t descriptor{};
  descriptor.type = element_type(tensor.dtype, what);
  descriptor.dimensions = tensor.ndim;
  descriptor.dim = shape.data();
  uint8_t *address = tensor.data ? static_cast<uint8_t *>(tensor.data) + tensor.byte_offset : nullptr;
  if (!address) {
    if (descriptor.number_of_elements() != 0) {
      throw RuntimeError(what + " has no memory.", sylvite_error_code_buffer_argument_is_null);
    }
    // With no address it would be a bounds query.
    alignas(1024) static uint8_t nothing;
    address = &nothing;
  }
  if (reinterpret_cast<uintptr_t>(address) % descriptor.type.bytes() != 0) {
    throw RuntimeError(what + " is not aligned to the size of its elements.", sylvite_error_code_unaligned_host_ptr);
  }
  if (origin.device == on_host) {
    descriptor.host = address;
  } else {
    descriptor.device = reinterpret_cast<uint64_t>(address);
    descriptor.device_interface = sylvite_cuda_device_interface();
    descriptor.flags = sylvite_buffer_flag_device_dirty;
  }
  return {descriptor, std::move(shape), std::move(origin)};
}

/// The GPU that holds an array with a `__cuda_array_interface__`, once the work on the stream that it names is over.
int find_when_ready(const DLTensor &tensor, nb::handle array, const std::string &what) {
  using runtime::driver;
  if (std::count(tensor.shape, tensor.shape + tensor.ndim, 0) > 0) {
    return 0;
  }
  const auto stream = nb::cast<uintptr_t>(array_helper("cuda_stream")(array));
  const ReleasedGil no_gil;
  int device = -1;
  void *answer = &device;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
  if (driver().cuPointerGetAttributes(1, &attribute, &answer, reinterpret_cast<CUdeviceptr>(tensor.data)) !=
          CUDA_SUCCESS ||
      device < 0) {
    throw RuntimeError("The __cuda_array_interface__ of " + what + " has an address that is on no GPU.",
                       sylvite_error_code_incompatible_device_interface);
  }
  if (stream != 0) {
    const DeviceScope scope(device);
    runtime::check(driver().cuStreamSynchronize(reinterpret_cast<CUstream>(stream)),
                   sylvite_error_code_device_sync_failed, "wait for the stream of an array");
  }
  return device;
}

template <class Managed>
Managed *tensor_in(nb::handle capsule) {
  return PyCapsule_IsValid(capsule.ptr(), capsule_name<Managed>) != 0
             ? static_cast<Managed *>(PyCapsule_GetPointer(capsule.ptr(), capsule_name<Managed>))
             : nullptr;
}

/// A capsule that is left under its first name frees its tensor, so it can be the owner.
template <class Managed>
nb::object to_capsule(Managed *managed) {
  return nb::steal(PyCapsule_New(managed, capsule_name<Managed>, [](PyObject *capsule) {
    if (auto *unused = tensor_in<Managed>(capsule); unused && unused->deleter) {
      const nb::error_scope pending;
      unused->deleter(unused);
    }
  }));
}

template <class Managed>
Managed *export_as(const Buffer<> &buffer) {
  // The view outlives later changes to the Buffer's shape and memory.
  struct Export {
    Managed managed;
    std::shared_ptr<const Origin> origin;
    Runtime::Buffer<> view;
    std::vector<int64_t> shape, strides;
    std::unique_ptr<runtime::HostView> exposure;
  };
  const bool is_on_host = device_of(buffer) == on_host;
  auto exposure = is_on_host ? std::make_unique<runtime::HostView>(*buffer.get()) : nullptr;
  void *address = is_on_host ? buffer.raw_buffer()->host : reinterpret_cast<void *>(buffer.raw_buffer()->device);
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set below.
  auto *exported = new Export{{}, origin_of(buffer), *buffer.get(), {}, {}, std::move(exposure)};
  for (int d = buffer.dimensions(); d-- > 0;) {
    exported->shape.push_back(buffer.extent(d));
    exported->strides.push_back(buffer.stride(d));
  }
  const Type type = buffer.type();
  const DLDataTypeCode code = type.is_bool()                         ? kDLBool
                              : type.is_bfloat() || type.is_float8() ? static_cast<DLDataTypeCode>(type.code())
                              : type.is_float()                      ? kDLFloat
                              : type.is_int()                        ? kDLInt
                                                                     : kDLUInt;
  const auto [device_type, device] = dlpack_device(buffer);
  exported->managed.dl_tensor = {address,
                                 {static_cast<DLDeviceType>(device_type), device},
                                 buffer.dimensions(),
                                 {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * type.bytes()), 1},
                                 exported->shape.data(),
                                 exported->strides.data(),
                                 0};
  exported->managed.manager_ctx = exported;
  exported->managed.deleter = [](Managed *self) { delete static_cast<Export *>(self->manager_ctx); };
  return &exported->managed;
}

} // namespace

ArrayHelper array_helper(const char *name) {
  // Not an initializer: importing lets other threads run, and they would wait for it while holding the GIL.
  static nb::handle helpers;
  if (!helpers.is_valid()) {
    helpers = or_sleep_at_exit([] { return nb::module_::import_("sylvite._arrays").release(); });
  }
  return {helpers.attr(name)};
}

ImportedArray import_array(nb::handle array, const std::string &what, Lifetime lifetime) {
  if (is_lazily_negated(array)) {
    ImportedArray resolved = import_array(array_helper("resolved")(array), what, lifetime);
    resolved.origin.negated = nb::borrow(array);
    return resolved;
  }
  Origin origin{nb::borrow(array), {}};
  uint8_t true_code = 0;
  const DLPackExchangeAPI *api = exchange_api(array);
  if (api && api->dltensor_from_py_object_no_sync && lifetime == Lifetime::Borrowed) {
    DLTensor tensor;
    check_python(api->dltensor_from_py_object_no_sync(array.ptr(), &tensor));
    return describe(tensor, std::move(origin), what);
  }
  if (api) {
    DLManagedTensorVersioned *managed = nullptr;
    check_python(api->managed_tensor_from_py_object_no_sync(array_helper("alias")(array).ptr(), &managed));
    origin.owner = to_capsule(managed);
  } else {
    std::tie(origin.owner, origin.is_read_only, true_code) =
        nb::cast<std::tuple<nb::object, bool, uint8_t>>(array_helper("export")(array, what));
  }
  DLTensor tensor;
  if (const auto *versioned = tensor_in<DLManagedTensorVersioned>(origin.owner);
      versioned && versioned->version.major == 1) {
    tensor = versioned->dl_tensor;
    // What is written to a copy would be lost.
    origin.is_read_only = origin.is_read_only ||
                          (versioned->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) != 0;
  } else if (const auto *legacy = tensor_in<DLManagedTensor>(origin.owner)) {
    tensor = legacy->dl_tensor;
  } else {
    throw nb::type_error(("The __dlpack__ of " + what + " returned no DLPack capsule of version 0 or 1.").c_str());
  }
  if (true_code != 0) {
    tensor.dtype.code = true_code;
  }
  // Such an array comes disguised as one of NumPy's.
  if (!api && !nb::hasattr(array, "__dlpack__") && nb::hasattr(array, "__cuda_array_interface__")) {
    tensor.device = {kDLCUDA, find_when_ready(tensor, array, what)};
  }
  return describe(tensor, std::move(origin), what);
}

Buffer<> to_buffer(nb::handle array, const std::string &what) {
  if (const Buffer<> *buffer = instance<Buffer<>>(array)) {
    return *buffer;
  }
  ImportedArray imported = import_array(array, what, Lifetime::Owned);
  return with_origin(Runtime::Buffer<>(imported.descriptor), "", share(std::move(imported.origin)));
}

std::optional<void *> current_stream(nb::handle array, int device) {
  if (const DLPackExchangeAPI *api = exchange_api(array)) {
    void *stream = nullptr;
    check_python(api->current_work_stream(kDLCUDA, device, &stream));
    return stream;
  }
  const nb::object stream = array_helper("current_stream")(array);
  return stream.is_none() ? std::nullopt : std::optional(to_stream(stream));
}

void *to_stream(nb::handle stream) {
  const auto handle = nb::cast<uintptr_t>(array_helper("stream_handle")(stream));
  // DLPack and the driver also name the legacy stream 1.
  return handle == 1 ? nullptr : reinterpret_cast<void *>(handle);
}

std::pair<int, int> dlpack_device(const Buffer<> &buffer) {
  const int device = device_of(buffer);
  return device == on_host ? std::pair<int, int>(kDLCPU, 0) : std::pair<int, int>(kDLCUDA, device);
}

nb::object to_dlpack(const Buffer<> &buffer, bool is_versioned, bool is_copy) {
  if (buffer.is_bounds_query()) {
    throw nb::buffer_error("This Buffer has no memory. Call allocate() first.");
  }
  const std::shared_ptr<const Origin> origin = origin_of(buffer);
  const bool is_read_only = origin && origin->is_read_only;
  if (!is_versioned) {
    if (is_read_only) {
      throw nb::buffer_error("This Buffer is read-only, which DLPack before version 1 cannot say. Export a copy().");
    }
    return to_capsule(export_as<DLManagedTensor>(buffer));
  }
  auto *managed = export_as<DLManagedTensorVersioned>(buffer);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = (is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : uint64_t{0}) |
                   (is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : uint64_t{0});
  return to_capsule(managed);
}

} // namespace sylvite::python
