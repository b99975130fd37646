// cuTensorMapEncodeTiled, with every rule that cuda.h states for it.
#include "sim/driver/driver.h"
#include "sim/tensor_map.h"

#include <cstring>

using namespace sylvite::sim;

namespace {

template <class... Parts>
void demand(bool holds, const Parts &...rule) {
  if (!holds) {
    fail(CUDA_ERROR_INVALID_VALUE, "invalid tensor map: ", rule...);
  }
}

uint32_t element_bytes(CUtensorMapDataType type) {
  switch (type) {
  case CU_TENSOR_MAP_DATA_TYPE_UINT8:
    return 1;
  case CU_TENSOR_MAP_DATA_TYPE_UINT16:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
  case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
    return 2;
  case CU_TENSOR_MAP_DATA_TYPE_UINT32:
  case CU_TENSOR_MAP_DATA_TYPE_INT32:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
  case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32:
    return 4;
  case CU_TENSOR_MAP_DATA_TYPE_UINT64:
  case CU_TENSOR_MAP_DATA_TYPE_INT64:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
    return 8;
  default:
    fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator's tensor maps lack data type ", static_cast<int>(type));
  }
}

void set_dimension(TensorMap &map, uint32_t d, uint64_t extent, uint32_t box, uint32_t step) {
  demand(extent >= 1 && extent <= uint64_t{1} << 32, "extent ", d, " is ", extent, ", not from 1 to 2^32");
  demand(box >= 1 && box <= 256, "side ", d, " of the box is ", box, ", not from 1 to 256");
  demand(step >= 1 && step <= 8, "element stride ", d, " is ", step, ", not from 1 to 8");
  if (d == 0 && step != 1) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator's tensor maps need an innermost element stride of 1");
  }
  map.last_index[d] = extent - 1;
  map.steps[d] = step;
  map.box[d] = (box + step - 1) / step;
}

} // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return api([&](Driver &state) {
    state.context();
    if (state.device->capability < 90) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need compute capability 9.0");
    }
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || swizzle > CU_TENSOR_MAP_SWIZZLE_128B) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator's tensor maps have no interleave, and swizzles of 16-byte pieces");
    }
    demand(result && reinterpret_cast<uintptr_t>(result) % 64 == 0, "the map itself must be aligned to 64 bytes");
    demand(rank >= 1 && rank <= TensorMap::max_rank, "the rank is ", rank, ", not from 1 to 5");
    demand(extents && box && steps && strides, "an array is null");
    demand(promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "unknown L2 promotion");

    TensorMap map;
    map.address = reinterpret_cast<uint64_t>(address);
    demand(map.address % 16 == 0, "the address, ", hex(map.address), ", is not a multiple of 16");
    map.rank = rank;
    map.strides[0] = element_bytes(type);
    for (uint32_t d = 0; d < rank; d++) {
      set_dimension(map, d, extents[d], box[d], steps[d]);
    }
    for (uint32_t d = 1; d < rank; d++) {
      map.strides[d] = strides[d - 1];
      demand(map.strides[d] % 16 == 0 && map.strides[d] < uint64_t{1} << 40, "stride ", d, " is ", map.strides[d],
             " bytes, not a multiple of 16 below 2^40");
    }
    const uint64_t row_bytes = box[0] * map.strides[0];
    map.swizzle_bytes = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle;
    demand(row_bytes % 16 == 0, "a row of the box has ", row_bytes, " bytes, not a multiple of 16");
    demand(map.swizzle_bytes == 0 || row_bytes <= map.swizzle_bytes, "a row of the box has ", row_bytes,
           " bytes, more than the swizzle's ", map.swizzle_bytes);
    map.fills_with_nan = fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
    demand(!map.fills_with_nan || type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16, "only floats can be filled with NaN");
    map.rounds_to_tf32 = type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
    *result = {};
    std::memcpy(result, &map, sizeof map);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *result, void *address) {
  return api([&](Driver &) {
    TensorMap map;
    std::memcpy(static_cast<void *>(&map), &required(result), sizeof map);
    demand(map.signature == TensorMap::signature_value, "cuTensorMapEncodeTiled did not make it");
    map.address = reinterpret_cast<uint64_t>(address);
    demand(map.address % 16 == 0, "the address, ", hex(map.address), ", is not a multiple of 16");
    std::memcpy(result, &map, sizeof map);
  });
}
