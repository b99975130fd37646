// The Driver API's copies and fills. A synchronous one is an asynchronous one on the default stream.
#include "sim/driver/driver.h"

#include <cstring>

using namespace sylvite::sim;

namespace {

struct Side {
  uint64_t address;
  size_t pitch;
  bool is_pageable; // Ordinary host memory, whose bounds are unknown.
};

Side on_device(CUdeviceptr address, size_t pitch = 0) {
  return {address, pitch, false};
}

Side anywhere(Driver &state, uint64_t address, size_t pitch = 0) {
  return {address, pitch, !DeviceMemory::is_device_address(address) && !state.memory.find(address)};
}

Side on_host(Driver &state, const void *pointer, size_t pitch = 0) {
  return anywhere(state, reinterpret_cast<uint64_t>(pointer), pitch);
}

uint8_t *bytes_of(const Side &side, size_t width, size_t height) {
  if (height > 1 && (side.pitch < width || side.pitch > INT32_MAX)) {
    fail(CUDA_ERROR_INVALID_VALUE, "a pitch of ", side.pitch, " bytes does not suit rows of ", width, " bytes");
  }
  if (side.is_pageable) {
    return &required(reinterpret_cast<uint8_t *>(side.address));
  }
  return driver().memory.bytes(side.address, (height - 1) * side.pitch + width);
}

void copy_rows(const Side &to, const Side &from, size_t width, size_t height) {
  uint8_t *target = bytes_of(to, width, height);
  const uint8_t *source = bytes_of(from, width, height);
  for (size_t row = 0; row < height; row++) {
    std::memmove(target + row * to.pitch, source + row * from.pitch, width);
  }
}

void copy(Driver &state, const Side &to, Side from, size_t width, size_t height, CUstream handle) {
  const auto stream = find_stream(state, handle);
  if (width == 0 || height == 0) {
    return;
  }
  bytes_of(to, width, height);
  bytes_of(from, width, height);
  // The driver takes pageable memory before it returns. A graph reads it again at each replay.
  std::shared_ptr<std::vector<uint8_t>> staging;
  if (from.is_pageable && stream && !stream->capture) {
    staging = std::make_shared<std::vector<uint8_t>>(width * height);
    const Side staged{reinterpret_cast<uint64_t>(staging->data()), width, true};
    copy_rows(staged, from, width, height);
    from = staged;
  }
  submit(state, handle, [to, from, width, height, staging] { copy_rows(to, from, width, height); });
}

Side side_of(Driver &state, CUmemorytype type, const void *host, CUdeviceptr device, size_t x, size_t y, size_t pitch) {
  const size_t offset = y * pitch + x;
  switch (type) {
  case CU_MEMORYTYPE_HOST:
    return anywhere(state, reinterpret_cast<uint64_t>(&required(static_cast<const char *>(host))) + offset, pitch);
  case CU_MEMORYTYPE_DEVICE:
    return on_device(device + offset, pitch);
  case CU_MEMORYTYPE_UNIFIED:
    return anywhere(state, device + offset, pitch);
  default:
    fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator copies host and device memory, not arrays");
  }
}

template <class Element>
CUresult fill(CUdeviceptr address, Element value, size_t count, CUstream stream) {
  return api([&](Driver &state) {
    if (address % sizeof value != 0 || count > Device::memory_bytes) {
      fail(CUDA_ERROR_INVALID_VALUE, "cannot fill ", count, " elements of ", sizeof value, " bytes at ", hex(address));
    }
    if (count == 0) {
      return;
    }
    state.memory.bytes(address, count * sizeof value);
    submit(state, stream, [address, value, count] {
      uint8_t *data = driver().memory.bytes(address, count * sizeof value);
      for (size_t i = 0; i < count; i++) {
        std::memcpy(data + i * sizeof value, &value, sizeof value);
      }
    });
  });
}

} // namespace

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return api([&](Driver &state) { copy(state, anywhere(state, to), anywhere(state, from), size, 1, stream); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return api([&](Driver &state) { copy(state, on_device(to), on_host(state, from), size, 1, stream); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return api([&](Driver &state) { copy(state, on_host(state, to), on_device(from), size, 1, stream); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return api([&](Driver &state) { copy(state, on_device(to), on_device(from), size, 1, stream); });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *description, CUstream stream) {
  return api([&](Driver &state) {
    const CUDA_MEMCPY2D &c = required(description);
    copy(state, side_of(state, c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY, c.dstPitch),
         side_of(state, c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY, c.srcPitch), c.WidthInBytes,
         c.Height, stream);
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return cuMemcpyAsync(to, from, size, nullptr);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
  return cuMemcpyHtoDAsync(to, from, size, nullptr);
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoHAsync(to, from, size, nullptr);
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoDAsync(to, from, size, nullptr);
}
CUresult cuMemcpy2D(const CUDA_MEMCPY2D *description) {
  return cuMemcpy2DAsync(description, nullptr);
}
CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *description) {
  return cuMemcpy2DAsync(description, nullptr);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(to, value, count, nullptr);
}
CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return fill(to, value, count, nullptr);
}
CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return fill(to, value, count, nullptr);
}

SYLVITE_SIM_ALIAS(cuMemcpyAsync, _ptsz);
SYLVITE_SIM_ALIAS(cuMemcpyHtoDAsync_v2, _ptsz);
SYLVITE_SIM_ALIAS(cuMemcpyDtoHAsync_v2, _ptsz);
SYLVITE_SIM_ALIAS(cuMemcpyDtoDAsync_v2, _ptsz);
SYLVITE_SIM_ALIAS(cuMemcpy2DAsync_v2, _ptsz);
SYLVITE_SIM_ALIAS(cuMemsetD8Async, _ptsz);
SYLVITE_SIM_ALIAS(cuMemsetD16Async, _ptsz);
SYLVITE_SIM_ALIAS(cuMemsetD32Async, _ptsz);
SYLVITE_SIM_ALIAS(cuMemcpy, _ptds);
SYLVITE_SIM_ALIAS(cuMemcpyHtoD_v2, _ptds);
SYLVITE_SIM_ALIAS(cuMemcpyDtoH_v2, _ptds);
SYLVITE_SIM_ALIAS(cuMemcpyDtoD_v2, _ptds);
SYLVITE_SIM_ALIAS(cuMemcpy2D_v2, _ptds);
SYLVITE_SIM_ALIAS(cuMemcpy2DUnaligned_v2, _ptds);
SYLVITE_SIM_ALIAS(cuMemsetD8_v2, _ptds);
SYLVITE_SIM_ALIAS(cuMemsetD16_v2, _ptds);
SYLVITE_SIM_ALIAS(cuMemsetD32_v2, _ptds);
