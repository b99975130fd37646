// Encodes TMA tensor maps from run-time shapes, and says which of the hardware's rules a buffer breaks.
#include "runtime/call/call.h"
#include "runtime/call/temporaries.h"
#include "tables/generations.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

namespace sylvite::runtime {
namespace {

constexpr int max_rank = 5;
constexpr int64_t alignment = 16;
constexpr int64_t stride_limit = int64_t{1} << 40;
constexpr int64_t extent_limit = int64_t{1} << 32;
constexpr int violated = sylvite_error_code_constraint_violated;

/// A plain copy only needs the element's size.
CUtensorMapDataType data_type(const sylvite_rt_tensor_tile &tile) {
  switch (tile.element_bytes) {
  case 1:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  case 2:
    return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  case 4:
    return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  case 8:
    return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  default:
    fail(sylvite_error_code_internal_error, "TMA cannot copy the %d-byte elements of %s.", tile.element_bytes,
         tile.name);
  }
}

CUtensorMapSwizzle swizzle(const sylvite_rt_tensor_tile &tile) {
  switch (tile.swizzle_bytes) {
  case 0:
    return CU_TENSOR_MAP_SWIZZLE_NONE;
  case 32:
    return CU_TENSOR_MAP_SWIZZLE_32B;
  case 64:
    return CU_TENSOR_MAP_SWIZZLE_64B;
  case 128:
    return CU_TENSOR_MAP_SWIZZLE_128B;
  default:
    fail(sylvite_error_code_internal_error, "TMA has no %d-byte swizzle, asked for %s.", tile.swizzle_bytes, tile.name);
  }
}

cuuint64_t stride_in_bytes(const sylvite_rt_tensor_tile &tile, int d, int64_t extent, int64_t stride) {
  const bool in_range = stride >= 0 && stride < stride_limit / tile.element_bytes;
  if (in_range && stride * tile.element_bytes % alignment == 0) {
    return stride * tile.element_bytes;
  }
  // A dimension of one element never uses its stride.
  if (extent == 1) {
    return alignment;
  }
  fail(violated,
       "%s is copied by TMA, whose strides must be multiples of 16 bytes, from 0 up to 2^40. Its stride in dimension "
       "%d is "
       "%" PRId64 " elements of %d bytes. Pad the buffer, or copy it without TMA.",
       tile.name, d, stride, tile.element_bytes);
}

/// A map cannot be empty, so an empty region gets one element, which reads as all that lies outside it does.
uint64_t zeroed_element(Call &call, const char *name) {
  static constexpr uint8_t zeros[alignment] = {};
  const CUdeviceptr address = allocate_temporary_on_device(call, name, sizeof zeros);
  check(driver().cuMemcpyHtoDAsync(address, zeros, sizeof zeros, call.stream()),
        sylvite_error_code_copy_to_device_failed, "make an empty TMA tensor map for", name);
  return address;
}

void encode(Call &call, void *map, const sylvite_rt_tensor_tile &tile, uint64_t address, const int64_t *extents,
            const int64_t *strides) {
  if (tile.rank < 1 || tile.rank > max_rank) {
    fail(sylvite_error_code_internal_error, "TMA cannot copy the %d dimensions of %s.", tile.rank, tile.name);
  }
  const CUtensorMapDataType type = data_type(tile);
  if (*std::min_element(extents, extents + tile.rank) <= 0) {
    static constexpr int64_t ones[max_rank] = {1, 1, 1, 1, 1};
    encode(call, map, tile, zeroed_element(call, tile.name), ones, ones);
    return;
  }
  if (address % alignment != 0) {
    fail(sylvite_error_code_unaligned_host_ptr,
         "%s is copied by TMA, which needs an address that is a multiple of 16 bytes, but it starts at 0x%" PRIx64 ".",
         tile.name, address);
  }
  if (strides[0] != 1 && extents[0] > 1) {
    fail(violated, "%s is copied by TMA, which needs an innermost stride of 1, but it is %" PRId64 ".", tile.name,
         strides[0]);
  }

  cuuint64_t sizes[max_rank] = {};
  cuuint64_t outer_strides[max_rank] = {};
  cuuint32_t box[max_rank] = {};
  const cuuint32_t steps[max_rank] = {1, 1, 1, 1, 1};
  for (int d = 0; d < tile.rank; d++) {
    if (extents[d] > extent_limit) {
      fail(violated, "%s is copied by TMA, whose extents are at most 2^32, but dimension %d has %" PRId64 ".",
           tile.name, d, extents[d]);
    }
    sizes[d] = extents[d];
    box[d] = tile.box[d];
    if (d > 0) {
      outer_strides[d - 1] = stride_in_bytes(tile, d, extents[d], strides[d]);
    }
  }

  const int capability = call.device().limits.compute_capability;
  if (!generation_of(capability).has(Generation::TensorCopies)) {
    fail(sylvite_error_code_gpu_device_error, "%s is copied by TMA, which this GPU (sm_%d) lacks.", tile.name,
         capability);
  }
  CUtensorMap encoded{}; // cuda.h aligns it more strictly than a kernel does.
  check(driver().cuTensorMapEncodeTiled(&encoded, type, tile.rank, reinterpret_cast<void *>(address), sizes,
                                        outer_strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle(tile),
                                        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        violated, "encode a TMA tensor map for", tile.name);
  std::memcpy(map, &encoded, sizeof(encoded));
}

} // namespace
} // namespace sylvite::runtime

using namespace sylvite::runtime;

int sylvite_rt_encode_tensor_map(sylvite_rt_call *call, void *map, const sylvite_rt_tensor_tile *tile, uint64_t address,
                                 const int64_t *extents, const int64_t *strides) {
  return guarded([&] { encode(Call::from(call), map, *tile, address, extents, strides); });
}
