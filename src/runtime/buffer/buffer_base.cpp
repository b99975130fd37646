// Runtime::Buffer's lifetime and memory.
#include "runtime/buffer/allocation.h"
#include "runtime/buffer/bare_buffer.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <tuple>

namespace sylvite::Runtime {

using runtime::Allocation;
using runtime::fail;

namespace {

// Enough for any vector load, and for the buffer's rows to start on cache lines.
constexpr uintptr_t host_alignment = 128;
constexpr const char *unnamed = "a buffer";

/// What a buffer without an allocation points to. It sends every element access to the slow path.
constinit detail::Coherence no_allocation{detail::Current::Device};

Allocation *held_allocation(const sylvite_buffer_t &raw) {
  return raw.padding == &no_allocation ? nullptr
                                       : static_cast<Allocation *>(static_cast<detail::Coherence *>(raw.padding));
}

void check_shape(sylvite_type_t type, int count, const sylvite_dimension_t *shape) {
  if (count < 0 || (count > 0 && !shape)) {
    fail(sylvite_error_code_bad_dimensions, "A buffer cannot have %d dimensions%s.", count,
         count < 0 ? "" : " and a null shape");
  }
  double span = type.bytes();
  for (int d = 0; d < count; d++) {
    if (shape[d].extent < 0) {
      fail(sylvite_error_code_buffer_extents_negative, "A buffer cannot have a negative extent, %d, in dimension %d.",
           shape[d].extent, d);
    }
    span += std::abs(static_cast<double>(shape[d].stride)) * shape[d].extent * type.bytes();
  }
  if (span > 0x1p62) {
    fail(sylvite_error_code_buffer_allocation_too_large, "A buffer cannot span %.0f bytes.", span);
  }
}

} // namespace

BufferBase::BufferBase(sylvite_type_t type, int dimensions) {
  raw_.type = type;
  raw_.padding = &no_allocation;
  set_shape(dimensions, nullptr);
}

// Delegating makes the destructor run if the body throws.
BufferBase::BufferBase(sylvite_type_t type, const void *host, int dimensions, const sylvite_dimension_t *shape)
    : BufferBase(type, 0) {
  check_shape(type, dimensions, shape);
  set_shape(dimensions, shape);
  raw_.host = static_cast<uint8_t *>(const_cast<void *>(host));
  track_memory();
}

BufferBase::BufferBase(const sylvite_buffer_t &descriptor)
    : BufferBase(descriptor.type, nullptr, descriptor.dimensions, descriptor.dim) {
  sylvite_buffer_t source = descriptor;
  Allocation *allocation = Allocation::of(source);
  raw_.host = source.host;
  raw_.device = source.device;
  raw_.device_interface = source.device_interface;
  raw_.flags = source.flags;
  if (allocation) {
    allocation->retain();
    raw_.padding = source.padding;
  } else {
    track_memory();
  }
}

BufferBase::BufferBase(const BufferBase &other) : BufferBase(other.type(), 0) {
  set_shape(other.dimensions(), other.raw_.dim);
  // Another thread's call may be updating these three.
  raw_.device = std::atomic_ref(other.raw_.device).load();
  raw_.device_interface = std::atomic_ref(other.raw_.device_interface).load();
  raw_.flags = std::atomic_ref(other.raw_.flags).load();
  raw_.host = other.raw_.host;
  raw_.padding = other.raw_.padding;
  if (Allocation *allocation = held_allocation(raw_)) {
    allocation->retain();
  }
}

BufferBase::BufferBase(BufferBase &&other) noexcept : BufferBase(other.type(), 0) {
  take(other);
}

BufferBase &BufferBase::operator=(const BufferBase &other) {
  if (this != &other) {
    BufferBase copy(other);
    take(copy);
  }
  return *this;
}

BufferBase &BufferBase::operator=(BufferBase &&other) noexcept {
  if (this != &other) {
    take(other);
  }
  return *this;
}

BufferBase::~BufferBase() {
  deallocate();
  set_shape(0, nullptr);
}

void BufferBase::take(BufferBase &other) noexcept {
  deallocate();
  set_shape(0, nullptr);
  raw_ = other.raw_;
  if (other.raw_.dim == other.inline_shape_) {
    std::copy_n(other.inline_shape_, inline_dimensions, inline_shape_);
    raw_.dim = inline_shape_;
  }
  other.raw_.padding = &no_allocation;
  other.raw_.dim = other.inline_shape_;
  other.raw_.dimensions = 0;
  other.deallocate();
}

/// A null shape gives zeros. `shape` must not be this buffer's own.
void BufferBase::set_shape(int count, const sylvite_dimension_t *shape) {
  sylvite_dimension_t *storage = count > inline_dimensions ? new sylvite_dimension_t[count] : inline_shape_;
  for (int d = 0; d < count; d++) {
    storage[d] = shape ? shape[d] : sylvite_dimension_t();
  }
  if (raw_.dim != inline_shape_) {
    delete[] raw_.dim;
  }
  raw_.dim = storage;
  raw_.dimensions = count;
}

/// Gives memory that the descriptor points to an allocation, if it has none yet.
void BufferBase::track_memory() {
  if (!Allocation::of(raw_) && !is_bounds_query()) {
    Allocation *previous = held_allocation(raw_);
    Allocation::attach(raw_, {});
    if (previous) {
      previous->release();
    }
  }
}

namespace {

std::atomic<BufferBase::AllocateFunction> default_allocator{nullptr};
std::atomic<BufferBase::DeallocateFunction> default_deallocator{nullptr};

} // namespace

void BufferBase::set_default_allocate_fn(AllocateFunction function) {
  default_allocator = function;
}

void BufferBase::set_default_deallocate_fn(DeallocateFunction function) {
  default_deallocator = function;
}

void BufferBase::allocate(AllocateFunction allocate_function, DeallocateFunction deallocate_function) {
  if (!allocate_function != !deallocate_function) {
    fail(sylvite_error_code_generic_error,
         "allocate() needs both an allocation function and its deallocation function, or neither.");
  }
  check_shape(type(), dimensions(), raw_.dim);
  if (!allocate_function) {
    allocate_function = default_allocator;
    deallocate_function = default_deallocator;
  }
  const size_t bytes = size_in_bytes() + host_alignment;
  void *block = allocate_function ? allocate_function(bytes) : std::malloc(bytes);
  if (!block) {
    fail(sylvite_error_code_out_of_memory, "Could not allocate %zu bytes of host memory for a buffer.",
         size_in_bytes());
  }
  std::unique_ptr<void, DeallocateFunction> owner(
      block, deallocate_function ? deallocate_function : [](void *pointer) { std::free(pointer); });
  const uintptr_t lowest = (reinterpret_cast<uintptr_t>(block) + host_alignment - 1) & ~(host_alignment - 1);
  sylvite_buffer_t fresh{};
  fresh.host = reinterpret_cast<uint8_t *>(lowest) - raw_.begin_offset() * type().bytes();
  fresh.type = raw_.type;
  fresh.dimensions = raw_.dimensions;
  fresh.dim = raw_.dim;
  Allocation::attach(fresh, {block, owner.get_deleter()});
  std::ignore = owner.release();
  deallocate();
  raw_ = fresh;
}

void BufferBase::deallocate() {
  if (Allocation *allocation = held_allocation(raw_)) {
    allocation->release();
  }
  raw_.host = nullptr;
  raw_.device = 0;
  raw_.device_interface = nullptr;
  raw_.flags = 0;
  raw_.padding = &no_allocation;
}

bool BufferBase::owns_host_memory() const {
  const Allocation *allocation = Allocation::of(raw_);
  return allocation && allocation->owns_host();
}

sylvite_buffer_t *BufferBase::refreshed() const {
  if (const Allocation *allocation = Allocation::of(raw_)) {
    allocation->describe(raw_);
  }
  return &raw_;
}

void BufferBase::acquire_host(bool write) const {
  runtime::Call call(nullptr);
  const int access = write ? sylvite_rt_read_write : sylvite_rt_read;
  if (Allocation *allocation = Allocation::of(raw_)) {
    allocation->use_on_host(call, raw_, unnamed, access);
  } else {
    runtime::bare::use_on_host(call, raw_, unnamed, access);
  }
}

uint8_t *BufferBase::expose_host(bool writable) const {
  if (!raw_.host) {
    return nullptr;
  }
  writable ? before_host_write() : before_host_read();
  if (Allocation *allocation = held_allocation(raw_)) {
    allocation->note_host_pointer_escaped(writable);
  }
  return raw_.host;
}

void BufferBase::set_host_dirty(bool value) {
  if (Allocation *allocation = Allocation::of(raw_)) {
    runtime::Call call(nullptr);
    allocation->set_host_dirty(call, value);
  } else {
    raw_.set_host_dirty(value);
  }
}

bool BufferBase::has_device_allocation() const {
  return refreshed()->device != 0;
}

int BufferBase::keep_on_device(bool keep, const sylvite_context_t *context) {
  return runtime::run_as_call(context, [&](runtime::Call &call) {
    track_memory();
    Allocation *allocation = Allocation::of(raw_);
    if (!allocation) {
      fail(sylvite_error_code_host_is_null, "The buffer has no memory to keep on the device. Call allocate() first.");
    }
    if (raw_.host) {
      allocation->keep_on_device(call, raw_, unnamed, keep);
    }
  });
}

int BufferBase::copy_to_host(const sylvite_context_t *context) const {
  return sylvite_copy_to_host(context, &raw_);
}

int BufferBase::copy_to_device(const sylvite_device_interface_t *device_interface, const sylvite_context_t *context) {
  return raw_.host ? sylvite_copy_to_device(context, &raw_, device_interface)
                   : device_malloc(device_interface, context);
}

int BufferBase::device_malloc(const sylvite_device_interface_t *device_interface, const sylvite_context_t *context) {
  if (refreshed()->is_bounds_query()) {
    deallocate();
    const int code =
        runtime::run_as_call(context, [&](runtime::Call &call) { Allocation::attach_device_only(raw_, call); });
    if (code != 0) {
      return code;
    }
  }
  return sylvite_device_malloc(context, &raw_, device_interface);
}

int BufferBase::device_free(const sylvite_context_t *context) {
  // Other views may still want the only copy, so the last of them frees it.
  if (const Allocation *allocation = Allocation::of(raw_); allocation && !raw_.host && !allocation->wraps_device()) {
    deallocate();
  }
  return sylvite_device_free(context, &raw_);
}

int BufferBase::device_wrap_native(const sylvite_device_interface_t *device_interface, uint64_t device_pointer,
                                   const sylvite_context_t *context) {
  if (const int code = sylvite_device_wrap_native(context, &raw_, device_pointer, device_interface); code != 0) {
    return code;
  }
  const int code = runtime::run_as_call(context, [&](runtime::Call &) { track_memory(); });
  if (code != 0) {
    sylvite_device_detach_native(context, &raw_);
  }
  return code;
}

int BufferBase::device_detach_native(const sylvite_context_t *context) {
  return sylvite_device_detach_native(context, &raw_);
}

int BufferBase::device_sync(const sylvite_context_t *context) const {
  return sylvite_device_sync(context, &raw_);
}

} // namespace sylvite::Runtime
