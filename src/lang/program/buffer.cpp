#include "sylvite/buffer.h"

#include "lang/algorithm/entities.h"

namespace sylvite {

std::ostream &operator<<(std::ostream &stream, DeviceAPI device) {
  constexpr const char *names[] = {"None",    "Host",       "Default_GPU",  "CUDA",   "OpenCL", "Metal",
                                   "Hexagon", "HexagonDma", "D3D12Compute", "Vulkan", "WebGPU"};
  return stream << names[static_cast<int>(device)];
}

namespace detail {

std::shared_ptr<BufferContents> make_buffer(const Runtime::BufferBase &data, const std::string &name) {
  // Every Runtime::Buffer has the layout of this one.
  const auto &untyped = static_cast<const Runtime::Buffer<> &>(data);
  return std::make_shared<BufferContents>(
      BufferContents{untyped, name.empty() ? unique_name("b") : name, ir::reserve_ids()});
}

Expr read_buffer(const std::shared_ptr<BufferContents> &buffer, const std::vector<Expr> &coordinates) {
  if (!buffer) {
    ir::user_error("An undefined Buffer cannot be read. Give it a size, or use an ImageParam.");
  }
  Buffer<> handle;
  ir::Access::contents(handle) = buffer;
  return ir::wrap(
      ir::make_node(ir::Op::Reference, handle.type(),
                    ir::checked_coordinates(ir::unwrap(coordinates, buffer->name), handle.dimensions(), buffer->name),
                    0, std::make_shared<ir::EmbeddedBuffer>(handle)));
}

void store_buffer_in(BufferContents &buffer, MemoryType memory) {
  if (memory != MemoryType::Auto && memory != MemoryType::Global && memory != MemoryType::Constant) {
    ir::user_error("Storing the Buffer ", buffer.name, " in ", memory, " is unsupported: kernels find it in Global or ",
                   "Constant. To stage a copy elsewhere, schedule a Func that reads it.");
  }
  buffer.memory = memory;
}

void throw_undefined_buffer() {
  throw RuntimeError("This Buffer is undefined: it was made without a size, and nothing has been assigned to it.");
}

void check_device(DeviceAPI device) {
  if (device != DeviceAPI::Default_GPU && device != DeviceAPI::CUDA) {
    ir::user_error("DeviceAPI::", device, " is unsupported as a GPU. Use DeviceAPI::CUDA or DeviceAPI::Default_GPU.");
  }
}

} // namespace detail

const Buffer<> &Realization::operator[](size_t index) const {
  if (index >= size()) {
    throw RuntimeError(ir::concat("A Realization of ", size(), " Buffers has no Buffer ", index, "."));
  }
  return buffers_[index];
}

Buffer<> &Realization::operator[](size_t index) {
  return const_cast<Buffer<> &>(std::as_const(*this)[index]);
}

const Buffer<> &Realization::only() const {
  if (size() != 1) {
    throw RuntimeError(ir::concat("A Realization of ", size(), " Buffers is not one Buffer. Choose one with [i]."));
  }
  return buffers_[0];
}

int Realization::device_sync(const sylvite_context_t *context) const {
  for (const Buffer<> &buffer : buffers_) {
    if (const int error = buffer.device_sync(context); error != 0) {
      return error;
    }
  }
  return 0;
}

} // namespace sylvite
