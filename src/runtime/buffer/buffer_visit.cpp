// The loops behind Runtime::Buffer's for_each_value, for_each_element, fill and copy_from.
#include "runtime/call/failure.h"
#include "sylvite/runtime/buffer_base.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace sylvite::Runtime {

using runtime::fail;

namespace {

/// One loop over several buffers at once.
struct Axis {
  int64_t extent;
  std::vector<int64_t> strides;
};

bool continues(const Axis &inner, const Axis &outer) {
  return std::equal(
      inner.strides.begin(), inner.strides.end(), outer.strides.begin(),
      [&](int64_t inner_stride, int64_t outer_stride) { return inner_stride * inner.extent == outer_stride; });
}

/// Innermost first in the first buffer's storage order, merged where all the buffers allow. Never empty.
std::vector<Axis> plan_loops(const BufferBase *const *buffers, int count) {
  std::vector<Axis> axes;
  for (int d = 0; d < buffers[0]->dimensions(); d++) {
    if (buffers[0]->extent(d) != 1) {
      Axis axis{buffers[0]->extent(d), std::vector<int64_t>(count)};
      for (int i = 0; i < count; i++) {
        axis.strides[i] = buffers[i]->stride(d);
      }
      axes.push_back(std::move(axis));
    }
  }
  std::sort(axes.begin(), axes.end(),
            [](const Axis &a, const Axis &b) { return std::labs(a.strides[0]) < std::labs(b.strides[0]); });
  std::vector<Axis> merged;
  for (Axis &axis : axes) {
    if (!merged.empty() && continues(merged.back(), axis)) {
      merged.back().extent *= axis.extent;
    } else {
      merged.push_back(std::move(axis));
    }
  }
  if (merged.empty()) {
    merged.push_back({1, std::vector<int64_t>(count, 1)});
  }
  return merged;
}

void check_same_bounds(const BufferBase &first, const BufferBase &other) {
  if (first.dimensions() != other.dimensions()) {
    fail(sylvite_error_code_bad_dimensions, "Cannot visit buffers of %d and %d dimensions together.",
         first.dimensions(), other.dimensions());
  }
  for (int d = 0; d < first.dimensions(); d++) {
    if (first.min(d) != other.min(d) || first.extent(d) != other.extent(d)) {
      fail(
          sylvite_error_code_access_out_of_bounds,
          "Cannot visit buffers of different bounds together: dimension %d is [%d, %d] in one and [%d, %d] in another.",
          d, first.min(d), first.dim(d).max(), other.min(d), other.dim(d).max());
    }
  }
}

template <size_t Bytes>
void copy_elements(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride, int64_t length) {
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, length * Bytes);
    return;
  }
  for (int64_t i = 0; i < length; i++) {
    std::memcpy(to + i * to_stride * int64_t{Bytes}, from + i * from_stride * int64_t{Bytes}, Bytes);
  }
}

using ElementCopier = decltype(&copy_elements<1>);

ElementCopier copier_for(sylvite_type_t type) {
  switch (type.bytes()) {
  case 1:
    return copy_elements<1>;
  case 2:
    return copy_elements<2>;
  case 4:
    return copy_elements<4>;
  case 8:
    return copy_elements<8>;
  default:
    fail(sylvite_error_code_bad_type, "Cannot copy elements of type %s.", runtime::type_name(type).c_str());
  }
}

} // namespace

void BufferBase::for_each_run(const BufferBase *const *buffers, int count, RunVisitor visit, void *closure) {
  std::vector<uint8_t *> starts(count);
  for (int i = 0; i < count; i++) {
    check_same_bounds(*buffers[0], *buffers[i]);
    starts[i] = buffers[i]->raw_.host;
  }
  if (buffers[0]->number_of_elements() == 0) {
    return;
  }
  const std::vector<Axis> axes = plan_loops(buffers, count);
  std::vector<int64_t> position(axes.size());
  const auto step = [&](size_t axis, int64_t distance) {
    position[axis] += distance;
    for (int i = 0; i < count; i++) {
      starts[i] += distance * axes[axis].strides[i] * buffers[i]->type().bytes();
    }
  };
  while (true) {
    visit(closure, starts.data(), axes[0].strides.data(), axes[0].extent);
    size_t axis = 1;
    for (; axis < axes.size() && position[axis] + 1 == axes[axis].extent; axis++) {
      step(axis, -position[axis]);
    }
    if (axis == axes.size()) {
      return;
    }
    step(axis, 1);
  }
}

void BufferBase::for_each_row(int rank, RowVisitor visit, void *closure) const {
  if (rank > dimensions()) {
    fail(sylvite_error_code_bad_dimensions, "The function takes %d coordinates, but the buffer has %d dimensions.",
         rank, dimensions());
  }
  std::vector<int> position(std::max(rank, 1));
  for (int d = 0; d < rank; d++) {
    if (extent(d) == 0) {
      return;
    }
    position[d] = min(d);
  }
  while (true) {
    position[0] = rank > 0 ? min(0) : 0;
    visit(closure, position.data(), rank > 0 ? extent(0) : 1);
    int d = 1;
    for (; d < rank && position[d] == dim(d).max(); d++) {
      position[d] = min(d);
    }
    if (d >= rank) {
      return;
    }
    position[d]++;
  }
}

void BufferBase::fill_with(const void *element) {
  before_host_write();
  struct Fill {
    ElementCopier copy;
    const uint8_t *element;
  } fill{copier_for(type()), static_cast<const uint8_t *>(element)};
  const BufferBase *const buffers[] = {this};
  const auto fill_run = [](void *closure, uint8_t *const *starts, const int64_t *strides, int64_t length) {
    const Fill &state = *static_cast<Fill *>(closure);
    state.copy(starts[0], strides[0], state.element, 0, length);
  };
  for_each_run(buffers, 1, fill_run, &fill);
}

void BufferBase::copy_overlap_from(const BufferBase &source) {
  source.check_is(&raw_.type, dimensions());
  BufferBase to(*this);
  BufferBase from(source);
  for (int d = 0; d < dimensions(); d++) {
    const int first = std::max(min(d), source.min(d));
    const int last = std::min(dim(d).max(), source.dim(d).max());
    if (last < first) {
      return;
    }
    to.crop(d, first, last - first + 1);
    from.crop(d, first, last - first + 1);
  }
  source.before_host_read();
  before_host_write();
  if (to.raw_.begin() < from.raw_.end() && from.raw_.begin() < to.raw_.end()) {
    BufferBase staged(type(), nullptr, from.packed_shape());
    staged.allocate();
    staged.copy_overlap_from(from);
    from = std::move(staged);
  }
  ElementCopier copy = copier_for(type());
  const BufferBase *const buffers[] = {&to, &from};
  const auto copy_run = [](void *closure, uint8_t *const *starts, const int64_t *strides, int64_t length) {
    (*static_cast<ElementCopier *>(closure))(starts[0], strides[0], starts[1], strides[1], length);
  };
  for_each_run(buffers, 2, copy_run, static_cast<void *>(&copy));
}

} // namespace sylvite::Runtime
