#include "schedules/extern_stage.h"

#include <algorithm>
#include <cstring>

#include "schedules/values.h"

namespace sylvite::fuzz {

namespace {

uint8_t *address_in(const sylvite_buffer_t &buffer, const Point &point) {
  int64_t offset = 0;
  for (int d = 0; d < buffer.dimensions; d++) {
    const sylvite_dimension_t &dimension = buffer.dim[d];
    if (point[d] < dimension.min || point[d] - dimension.min >= dimension.extent) {
      return nullptr;
    }
    offset += int64_t{point[d] - dimension.min} * dimension.stride;
  }
  return buffer.host + offset * (buffer.type.bits / 8);
}

} // namespace

int mirror_stage(sylvite_buffer_t *in, int pivot, sylvite_buffer_t *out) {
  std::vector<sylvite_dimension_t> shape(out->dim, out->dim + out->dimensions);
  if (in->host == nullptr && out->host == nullptr) {
    std::ranges::copy(shape, in->dim);
    in->dim[0].min = pivot - (shape[0].min + shape[0].extent - 1);
    return 0;
  }
  shape.resize(most_dimensions, {0, 1, 0});
  for (int z = shape[2].min; z < shape[2].min + shape[2].extent; z++) {
    for (int y = shape[1].min; y < shape[1].min + shape[1].extent; y++) {
      for (int x = shape[0].min; x < shape[0].min + shape[0].extent; x++) {
        const uint8_t *source = address_in(*in, {pivot - x, y, z});
        if (source == nullptr) {
          return sylvite_error_code_generic_error;
        }
        std::memcpy(address_in(*out, {x, y, z}), source, out->type.bits / 8);
      }
    }
  }
  return 0;
}

} // namespace sylvite::fuzz
