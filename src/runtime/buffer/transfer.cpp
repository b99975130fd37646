#include "runtime/buffer/transfer.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <exception>

namespace sylvite::runtime {
namespace {

struct Copier {
  Direction direction;
  const Footprint &footprint;
  uint8_t *host;
  CUdeviceptr device;
  CUstream stream;

  CUresult copy_run(ptrdiff_t offset) const {
    return direction == Direction::ToDevice
               ? driver().cuMemcpyHtoDAsync(device + offset, host + offset, footprint.run, stream)
               : driver().cuMemcpyDtoHAsync(host + offset, device + offset, footprint.run, stream);
  }

  CUresult copy_rows(ptrdiff_t offset, const Footprint::Repeat &rows) const {
    const bool upload = direction == Direction::ToDevice;
    CUDA_MEMCPY2D copy{}; // NOLINT(bugprone-invalid-enum-default-initialization): both enums are set below.
    copy.srcMemoryType = upload ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    copy.dstMemoryType = upload ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    copy.srcHost = copy.dstHost = host + offset;
    copy.srcDevice = copy.dstDevice = device + offset;
    copy.srcPitch = copy.dstPitch = rows.pitch;
    copy.WidthInBytes = footprint.run;
    copy.Height = rows.count;
    return driver().cuMemcpy2DAsync(&copy, stream);
  }

  /// Copies the first `depth` repeats.
  CUresult copy(size_t depth, ptrdiff_t offset) const {
    if (depth == 0) {
      return copy_run(offset);
    }
    const Footprint::Repeat &repeat = footprint.repeats[depth - 1];
    if (depth == 1 && repeat.pitch <= INT_MAX) {
      return copy_rows(offset, repeat);
    }
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; i < repeat.count && result == CUDA_SUCCESS; i++) {
      result = copy(depth - 1, offset + static_cast<ptrdiff_t>(i * repeat.pitch));
    }
    return result;
  }
};

} // namespace

Footprint Footprint::of(const sylvite_buffer_t &buffer) {
  Footprint footprint;
  footprint.span = buffer.size_in_bytes();
  if (footprint.span == 0) {
    return footprint;
  }
  footprint.begin = buffer.begin_offset() * buffer.type.bytes();
  footprint.run = buffer.type.bytes();

  std::vector<Repeat> dimensions;
  for (int d = 0; d < buffer.dimensions; d++) {
    if (buffer.dim[d].extent > 1) {
      dimensions.push_back(
          {static_cast<size_t>(buffer.dim[d].extent), std::labs(buffer.dim[d].stride) * footprint.run});
    }
  }
  std::sort(dimensions.begin(), dimensions.end(), [](const Repeat &a, const Repeat &b) { return a.pitch < b.pitch; });
  for (const Repeat &repeat : dimensions) {
    std::vector<Repeat> &repeats = footprint.repeats;
    if (repeat.pitch <= footprint.run) {
      footprint.run += (repeat.count - 1) * repeat.pitch;
    } else if (!repeats.empty() && repeat.pitch == repeats.back().count * repeats.back().pitch) {
      repeats.back().count *= repeat.count;
    } else {
      repeats.push_back(repeat);
    }
  }
  return footprint;
}

void transfer(Direction direction, const Footprint &footprint, uint8_t *host, CUdeviceptr device, CUstream stream,
              const char *name) {
  if (footprint.span == 0) {
    return;
  }
  const RelaxedCapture relaxed;
  const bool upload = direction == Direction::ToDevice;
  const int code = upload ? sylvite_error_code_copy_to_device_failed : sylvite_error_code_copy_to_host_failed;
  const char *action = upload ? "upload" : "copy back";
  try {
    check(Copier{direction, footprint, host, device, stream}.copy(footprint.repeats.size(), footprint.begin), code,
          action, name);
  } catch (const std::exception &) {
    driver().cuStreamSynchronize(stream); // Earlier rows may still be under way.
    throw;
  }
  // Even an upload is awaited: the host may change next, and other streams will trust the device copy.
  check(driver().cuStreamSynchronize(stream), code, action, name);
}

} // namespace sylvite::runtime
