// Runtime::Buffer's shapes and views.
#include "runtime/call/failure.h"
#include "sylvite/runtime/buffer_base.h"

#include <algorithm>
#include <cinttypes>
#include <cstdlib>
#include <numeric>

namespace sylvite::Runtime {

using runtime::fail;

namespace {

std::vector<int> identity_order(size_t count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void check_order(const std::vector<int> &order, size_t count) {
  const std::vector<int> identity = identity_order(count);
  if (!std::is_permutation(order.begin(), order.end(), identity.begin(), identity.end())) {
    fail(sylvite_error_code_bad_dimensions, "The order must list each of the buffer's %zu dimensions once.", count);
  }
}

} // namespace

void BufferBase::throw_no_dimension(int d) const {
  fail(sylvite_error_code_bad_dimensions, "The buffer has %d dimensions, so there is no dimension %d.", dimensions(),
       d);
}

void BufferBase::check_is(const sylvite_type_t *expected_type, int expected_dimensions) const {
  if (expected_type && type() != *expected_type) {
    fail(sylvite_error_code_bad_type, "A buffer of %s cannot be used as a buffer of %s.",
         runtime::type_name(type()).c_str(), runtime::type_name(*expected_type).c_str());
  }
  if (expected_dimensions >= 0 && dimensions() != expected_dimensions) {
    fail(sylvite_error_code_bad_dimensions, "A buffer of %d dimensions cannot be used as one of %d.", dimensions(),
         expected_dimensions);
  }
}

BufferBase::Shape BufferBase::dense_shape(const std::vector<int> &sizes, const std::vector<int> &storage_order) {
  const std::vector<int> order = storage_order.empty() ? identity_order(sizes.size()) : storage_order;
  check_order(order, sizes.size());
  Shape shape(sizes.size());
  int64_t stride = 1;
  for (const int d : order) {
    if (stride > INT32_MAX) {
      fail(sylvite_error_code_buffer_allocation_too_large,
           "Dimension %d of the buffer would have a stride of %" PRId64 " elements, which does not fit 32 bits.", d,
           stride);
    }
    shape[d] = {0, sizes[d], static_cast<int32_t>(stride)};
    stride *= std::max(sizes[d], 0);
  }
  return shape;
}

BufferBase::Shape BufferBase::packed_shape(const std::vector<int> &storage_order) const {
  std::vector<int> order = storage_order;
  if (order.empty()) {
    order = identity_order(dimensions());
    // An embedded dimension has stride 0, but must not take dimension 0's place as the innermost.
    const auto key = [&](int d) { return stride(d) == 0 ? INT64_MAX : std::labs(stride(d)); };
    std::sort(order.begin(), order.end(), [&](int a, int b) { return std::pair(key(a), a) < std::pair(key(b), b); });
  }
  std::vector<int> sizes(dimensions());
  for (int d = 0; d < dimensions(); d++) {
    sizes[d] = extent(d);
  }
  Shape shape = dense_shape(sizes, order);
  for (int d = 0; d < dimensions(); d++) {
    shape[d].min = min(d);
  }
  return shape;
}

bool BufferBase::contains(const std::vector<int> &position) const {
  for (int d = 0; d < static_cast<int>(position.size()); d++) {
    if (position[d] < min(d) || position[d] > dim(d).max()) {
      return false;
    }
  }
  return true;
}

void BufferBase::advance(int64_t elements) {
  const int64_t bytes = elements * type().bytes();
  if (raw_.host) {
    raw_.host += bytes;
  }
  if (raw_.device != 0) {
    raw_.device += bytes;
  }
}

void BufferBase::crop(int d, int min, int extent) {
  const Dimension old = dim(d);
  if (extent < 0 || min < old.min() || int64_t{min} + extent > int64_t{old.min()} + old.extent()) {
    fail(sylvite_error_code_access_out_of_bounds,
         "Cannot crop dimension %d to min %d and extent %d: it has min %d and extent %d.", d, min, extent, old.min(),
         old.extent());
  }
  // An empty crop could start past the end of the memory.
  if (extent > 0 && number_of_elements() > 0) {
    advance((int64_t{min} - old.min()) * old.stride());
  }
  raw_.dim[d].min = min;
  raw_.dim[d].extent = extent;
}

void BufferBase::crop(const std::vector<std::pair<int, int>> &mins_and_extents) {
  BufferBase result(*this);
  for (int d = 0; d < static_cast<int>(mins_and_extents.size()); d++) {
    result.crop(d, mins_and_extents[d].first, mins_and_extents[d].second);
  }
  take(result);
}

void BufferBase::translate(int d, int delta) {
  const int64_t moved = int64_t{min(d)} + delta;
  if (moved < INT32_MIN || moved + extent(d) > INT32_MAX) {
    fail(sylvite_error_code_buffer_extents_too_large,
         "Translating dimension %d by %d takes its coordinates past 32 bits.", d, delta);
  }
  raw_.dim[d].min = static_cast<int32_t>(moved);
}

void BufferBase::translate(const std::vector<int> &deltas) {
  BufferBase result(*this);
  for (int d = 0; d < static_cast<int>(deltas.size()); d++) {
    result.translate(d, deltas[d]);
  }
  take(result);
}

void BufferBase::set_min(const std::vector<int> &mins) {
  if (!mins.empty()) {
    check_dimension(static_cast<int>(mins.size()) - 1);
  }
  for (size_t d = 0; d < mins.size(); d++) {
    raw_.dim[d].min = mins[d];
  }
}

void BufferBase::transpose(int d1, int d2) {
  check_dimension(d1);
  check_dimension(d2);
  std::swap(raw_.dim[d1], raw_.dim[d2]);
}

void BufferBase::transpose(const std::vector<int> &order) {
  check_order(order, dimensions());
  const Shape old(raw_.dim, raw_.dim + dimensions());
  for (int d = 0; d < dimensions(); d++) {
    raw_.dim[d] = old[order[d]];
  }
}

void BufferBase::remove_dimension(int d, int position) {
  if (position < min(d) || position > dim(d).max()) {
    fail(sylvite_error_code_access_out_of_bounds, "Cannot slice dimension %d at %d: it has min %d and extent %d.", d,
         position, min(d), extent(d));
  }
  crop(d, position, 1);
  Shape shape(raw_.dim, raw_.dim + dimensions());
  shape.erase(shape.begin() + d);
  set_shape(dimensions() - 1, shape.data());
}

void BufferBase::insert_dimension(int d, int position) {
  if (d != dimensions()) {
    check_dimension(d);
  }
  Shape shape(raw_.dim, raw_.dim + dimensions());
  // Any stride is right for one element. This is the one that a dense buffer would have.
  const int64_t dense = d == 0 ? 1 : int64_t{stride(d - 1)} * extent(d - 1);
  shape.insert(shape.begin() + d, {position, 1, std::labs(dense) > INT32_MAX ? 0 : static_cast<int32_t>(dense)});
  set_shape(dimensions() + 1, shape.data());
}

} // namespace sylvite::Runtime
