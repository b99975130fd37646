// Views of the elements that a descriptor has in host memory, whatever it says of the device.
#pragma once

#include <string>

#include "sylvite/runtime/buffer.h"

namespace sylvite::runtime {

inline Runtime::Buffer<> host_elements(const sylvite_buffer_t &buffer) {
  return Runtime::Buffer<>(buffer.type, buffer.host, buffer.dimensions, buffer.dim);
}

/// The elements end to end, with dimension 0 innermost.
inline std::string packed_bytes(const sylvite_buffer_t &buffer) {
  const Runtime::Buffer<> packed = host_elements(buffer).copy_to_planar();
  return {static_cast<const char *>(packed.data()), packed.size_in_bytes()};
}

} // namespace sylvite::runtime
