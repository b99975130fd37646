#include "runtime/buffer/allocation.h"

#include "runtime/device/constant_bank.h"

namespace sylvite::runtime {
namespace {

constexpr uint64_t many_streams = Call::any_stream;
constexpr uint64_t no_stream = many_streams - 1;
constexpr uint64_t dirty_flags = sylvite_buffer_flag_host_dirty | sylvite_buffer_flag_device_dirty;

/// Descriptors are shared between threads, so they are written only when they must change.
template <typename T>
void update(T &field, T value) {
  const std::atomic_ref<T> shared(field);
  if (shared.load() != value) {
    shared.store(value);
  }
}

/// Counts a broadcast dimension once.
size_t count_elements(const sylvite_buffer_t &buffer) {
  size_t count = 1;
  for (int d = 0; d < buffer.dimensions; d++) {
    count *= buffer.dim[d].stride == 0 && buffer.dim[d].extent > 0 ? 1 : buffer.dim[d].extent;
  }
  return count;
}

} // namespace

void Allocation::Replica::note_use(uint64_t used) {
  uint64_t seen = streams.load();
  if (seen != used && seen != many_streams && !(seen == no_stream && streams.compare_exchange_strong(seen, used))) {
    streams.store(seen == used ? used : many_streams);
  }
}

/// Returns a stream whose next work follows every kernel that has used this. A stream remembered from an earlier call
/// may have been destroyed, and recording an event at each call would cost as much as the launch.
CUstream Allocation::Replica::order_after_uses(Call &call) const {
  const uint64_t seen = streams.load();
  if (seen == Call::legacy_stream) {
    return nullptr;
  }
  if (seen != no_stream && seen != call.stream_id()) {
    synchronize_context();
  }
  return call.stream();
}

Allocation::Allocation(const sylvite_buffer_t &buffer, HostBlock block)
    : Coherence{Current::Both}, host_(buffer.host), block_(block), footprint_(Footprint::of(buffer)),
      element_count_(count_elements(buffer)) {}

Allocation::~Allocation() {
  // Device memory goes first, since freeing it waits for the GPU. A destructor has nobody to report to.
  guarded([&] { drop_replicas(); });
  if (block_.pointer) {
    block_.deallocate(block_.pointer);
  }
}

void Allocation::release() {
  if (--references_ == 0) {
    delete this;
  }
}

Allocation *Allocation::attach(sylvite_buffer_t &buffer, HostBlock block) {
  std::unique_ptr<Replica> wrapped = buffer.device != 0 ? std::make_unique<Replica>() : nullptr;
  auto *allocation = new Allocation(buffer, block);
  if (wrapped) {
    Replica &replica = allocation->add_replica(std::move(wrapped), nullptr, buffer.device, false);
    replica.valid = true;
    if (!buffer.host || (buffer.flags & sylvite_buffer_flag_device_dirty) != 0) {
      allocation->keep_only(&replica);
    }
    allocation->exposure_ = Exposure::Reported;
  } else if (!block.pointer) {
    allocation->exposure_ = Exposure::Escaped;
  }
  if (buffer.host && (buffer.flags & dirty_flags) == sylvite_buffer_flag_host_dirty) {
    allocation->keep_only(nullptr);
  }
  buffer.flags = sylvite_buffer_flag_managed;
  buffer.padding = static_cast<Coherence *>(allocation);
  return allocation;
}

Allocation *Allocation::attach_temporary(sylvite_buffer_t &buffer, size_t bytes, Call &call) {
  DeviceContext &context = call.device();
  const uint64_t stream_id = call.stream_id();
  Allocation *allocation = attach(buffer, {});
  allocation->is_temporary_ = true;
  allocation->footprint_.span = allocation->footprint_.run = bytes;
  Replica &replica = *allocation->replicas_;
  replica.context = &context;
  replica.streams = stream_id;
  return allocation;
}

void Allocation::attach_device_only(sylvite_buffer_t &buffer, Call &call) {
  call.refuse_under_capture("allocate device memory for", "a buffer");
  const Footprint footprint = Footprint::of(buffer);
  const CUdeviceptr block = call.device().pool.allocate(footprint.span, "a buffer");
  sylvite_buffer_t attached = buffer;
  attached.device = block - footprint.begin;
  attached.device_interface = sylvite_cuda_device_interface();
  Replica &replica = *DevicePool::free_if_throws(block, [&] { return attach(attached, {}); })->replicas_;
  buffer = attached;
  replica.context = &call.device();
  replica.owned = true;
  replica.streams = no_stream;
}

bool Allocation::holds(const sylvite_buffer_t &view) const {
  const Replica *replica = replicas_;
  if (host_ ? !view.host : view.host || !replica) {
    return false;
  }
  const uint64_t offset = host_ ? reinterpret_cast<uintptr_t>(view.host) - reinterpret_cast<uintptr_t>(host_)
                                : view.device - replica->origin;
  return offset - footprint_.begin <= footprint_.span;
}

Allocation *Allocation::of(sylvite_buffer_t &buffer) {
  const std::atomic_ref<uint64_t> flags(buffer.flags);
  if ((flags.load() & sylvite_buffer_flag_managed) == 0) {
    return nullptr;
  }
  auto *allocation = static_cast<Allocation *>(static_cast<Coherence *>(buffer.padding));
  if (!allocation->holds(buffer)) [[unlikely]] {
    // Its pointers were replaced by hand, or its only memory was freed through another view.
    if (!buffer.host && !allocation->host_ && !allocation->replicas_) {
      buffer.device = 0;
      buffer.device_interface = nullptr;
    }
    flags &= ~uint64_t{sylvite_buffer_flag_managed};
    return nullptr;
  }
  const uint64_t device = std::atomic_ref<uint64_t>(buffer.device).load();
  if (device != 0 && !allocation->has_had_device_) [[unlikely]] {
    allocation->wrap_device(buffer, device);
  }
  if ((flags.load() & dirty_flags) != 0) [[unlikely]] {
    const uint64_t requested = flags.fetch_and(~dirty_flags);
    if ((requested & sylvite_buffer_flag_device_dirty) != 0) {
      allocation->set_device_dirty(true);
    } else if ((requested & sylvite_buffer_flag_host_dirty) != 0) {
      allocation->set_host_dirty(true);
    }
  }
  return allocation;
}

bool Allocation::keeps_contents(const Call &call, const sylvite_buffer_t &view, int access) const {
  return (access & sylvite_rt_read) != 0 || call.in_place() || count_elements(view) < element_count_;
}

uint64_t Allocation::address_in(const Replica &replica, const sylvite_buffer_t &view) const {
  return host_ ? replica.origin + (view.host - host_) : view.device;
}

Allocation::Replica *Allocation::find_replica(const DeviceContext &context) const {
  Replica *replica = replicas_;
  while (replica && replica->context != &context) {
    replica = replica->next;
  }
  return replica;
}

/// The one that descriptors point to: a valid one if there is any.
Allocation::Replica *Allocation::leading_replica() const {
  for (Replica *replica = replicas_; replica; replica = replica->next) {
    if (replica->valid) {
      return replica;
    }
  }
  return replicas_;
}

void Allocation::describe(sylvite_buffer_t &view) const {
  const Replica *replica = leading_replica();
  update(view.device, replica ? address_in(*replica, view) : 0);
  update(view.device_interface, replica ? sylvite_cuda_device_interface() : nullptr);
}

/// The caller allocates `fresh` beforehand, so that this cannot fail.
Allocation::Replica &Allocation::add_replica(std::unique_ptr<Replica> fresh, DeviceContext *context, CUdeviceptr origin,
                                             bool owned) {
  Replica *replica = fresh.release();
  replica->context = context;
  replica->origin = origin;
  replica->owned = owned;
  replica->streams = owned ? no_stream : many_streams;
  replica->next = replicas_;
  has_had_device_ = true;
  replicas_ = replica;
  return *replica;
}

Allocation::Replica &Allocation::ensure_replica(Call &call, const char *name) {
  DeviceContext &context = call.device();
  if (Replica *replica = find_replica(context)) {
    return *replica;
  }
  if (wraps_device()) {
    replicas_.load()->context = &context;
    return *replicas_;
  }
  if (!host_) {
    fail(sylvite_error_code_incompatible_device_interface,
         "The only memory of %s belongs to another CUDA context. A buffer needs host memory to move between contexts.",
         name);
  }
  call.refuse_under_capture("allocate device memory for", name);
  auto fresh = std::make_unique<Replica>();
  return add_replica(std::move(fresh), &context, context.pool.allocate(footprint_.span, name) - footprint_.begin, true);
}

/// Makes `replica`, or the host if it is null, the only current copy.
void Allocation::keep_only(Replica *replica) {
  stamp_ = 0;
  for (Replica *each = replicas_; each; each = each->next) {
    each->valid = each == replica;
  }
  current = replica ? Current::Device : Current::Host;
}

/// A side that is to be overwritten skips its transfer, so it holds nothing if the call then fails. In that case
/// `replica`, or the host if it is null, becomes the current copy again.
void Allocation::restore_on_failure(Call &call, Replica *replica) {
  if (is_temporary_) {
    return;
  }
  const auto restore = [](Call &owner, const Call::Cleanup &cleanup) {
    if (owner.failed()) {
      static_cast<Allocation *>(cleanup.data)->keep_only(static_cast<Replica *>(cleanup.detail));
    }
  };
  call.defer({restore, 0, this, replica});
}

void Allocation::download(Call &call, const char *name) {
  if (current != Current::Device) {
    return;
  }
  call.refuse_under_capture("copy back", name);
  const Replica &replica = *leading_replica();
  const DeviceContext &context = replica.context ? *replica.context : call.device();
  context.require_contents(sylvite_error_code_copy_to_host_failed, name);
  // The call's stream belongs to the call's context, which may be another.
  Call on_legacy_stream(nullptr);
  Call &ordered = call.stream() && &call.device() == &context ? call : on_legacy_stream;
  const ContextScope scope(context);
  transfer(Direction::ToHost, footprint_, host_, replica.origin, replica.order_after_uses(ordered), name);
  current = Current::Both;
}

void Allocation::upload(Call &call, Replica &replica, const char *name) {
  call.refuse_under_capture("upload", name);
  download(call, name);
  // If this fails half done, what is there cannot be trusted.
  replica.valid = false;
  transfer(Direction::ToDevice, footprint_, host_, replica.origin, replica.order_after_uses(call), name);
  replica.uploaded_by = call.serial();
  if (exposure_ == Exposure::Escaped) {
    stamp_ = 0;
  }
  current = Current::Both;
  replica.valid = true;
}

void Allocation::use_on_host(Call &call, const sylvite_buffer_t &view, const char *name, int access) {
  if (!host_) {
    fail(sylvite_error_code_host_is_null, "The host needs %s, but it has only device memory.", name);
  }
  const bool writes = access != sylvite_rt_read;
  if (writes ? current == Current::Host : current != Current::Device) {
    return;
  }
  const std::lock_guard lock(mutex_);
  if (keeps_contents(call, view, access)) {
    download(call, name);
  } else if (current == Current::Device) {
    restore_on_failure(call, leading_replica());
  }
  if (writes) {
    keep_only(nullptr);
  }
}

Allocation::Replica &Allocation::prepare_replica(Call &call, sylvite_buffer_t &view, const char *name, int access) {
  const std::lock_guard lock(mutex_);
  Replica &replica = ensure_replica(call, name);
  if (keeps_contents(call, view, access)) {
    const bool maybe_stale =
        exposure_ == Exposure::Escaped && current != Current::Device && replica.uploaded_by != call.serial();
    if (!replica.valid || maybe_stale) {
      upload(call, replica, name);
    }
  } else {
    restore_on_failure(call, current == Current::Device ? leading_replica() : nullptr);
  }
  if (access != sylvite_rt_read) {
    keep_only(&replica);
  }
  describe(view);
  return replica;
}

uint64_t Allocation::use_on_device(Call &call, sylvite_buffer_t &view, const char *name, int access) {
  Replica *replica = find_replica(call.device());
  const uint64_t stream_id = call.stream_id(); // It may fail, so ask before anything changes.
  const bool ready = replica && replica->valid &&
                     (current == Current::Device || (access == sylvite_rt_read && exposure_ != Exposure::Escaped));
  if (!ready) [[unlikely]] {
    replica = &prepare_replica(call, view, name, access);
  }
  if (access != sylvite_rt_read && stamp_ != 0) {
    stamp_ = 0;
  }
  replica->note_use(stream_id);
  return address_in(*replica, view);
}

uint64_t Allocation::stamp() {
  uint64_t known = stamp_;
  if (known == 0) {
    const uint64_t fresh = fresh_stamp();
    return stamp_.compare_exchange_strong(known, fresh) ? fresh : known;
  }
  return known;
}

void Allocation::copy_to_device(Call &call, sylvite_buffer_t &view, const char *name) {
  prepare_replica(call, view, name, sylvite_rt_read);
  exposure_ = Exposure::Reported;
}

void Allocation::note_pointer_escaped() {
  Exposure expected = Exposure::Private;
  if (exposure_ == expected) {
    exposure_.compare_exchange_strong(expected, Exposure::Escaped);
  }
}

void Allocation::set_host_dirty(bool dirty) {
  const std::lock_guard lock(mutex_);
  exposure_ = Exposure::Reported;
  if (dirty && host_) {
    keep_only(nullptr);
  } else if (!dirty && current == Current::Host) {
    if (Replica *replica = leading_replica()) {
      replica->valid = true;
    }
    current = Current::Both;
  }
}

void Allocation::set_device_dirty(bool dirty) {
  const std::lock_guard lock(mutex_);
  Replica *replica = leading_replica();
  if (dirty && replica) {
    // The user's own kernel wrote it, on some stream.
    replica->streams = many_streams;
    keep_only(replica);
  } else if (!dirty && host_ && current == Current::Device) {
    current = Current::Both;
  }
}

void Allocation::allocate_device(Call &call, const char *name) {
  const std::lock_guard lock(mutex_);
  ensure_replica(call, name);
}

void Allocation::wrap_device(const sylvite_buffer_t &view, uint64_t address) {
  const std::lock_guard lock(mutex_);
  if (replicas_) {
    fail(sylvite_error_code_device_wrap_native_failed,
         "The buffer already has device memory. Call device_free() first.");
  }
  if (count_elements(view) < element_count_) {
    fail(sylvite_error_code_device_wrap_native_failed,
         "A crop cannot wrap device memory, since it shares its memory with other views. Wrap the whole buffer.");
  }
  Replica &replica = add_replica(std::make_unique<Replica>(), nullptr, address - (view.host - host_), false);
  // Unless the host is known to have been written, the user's device memory is what counts.
  if (current != Current::Host) {
    keep_only(&replica);
  }
}

bool Allocation::wraps_device() const {
  const Replica *replica = replicas_;
  return replica && !replica->owned;
}

CUresult Allocation::drop_replicas() {
  CUresult first_failure = CUDA_SUCCESS;
  while (replicas_) {
    const std::unique_ptr<Replica> replica(replicas_);
    replicas_ = replica->next;
    if (replica->owned && replica->context.load()->is_alive()) {
      const ContextScope scope(*replica->context);
      const CUresult result = DevicePool::free(replica->origin + footprint_.begin);
      first_failure = first_failure == CUDA_SUCCESS ? result : first_failure;
    }
  }
  return first_failure;
}

void Allocation::free_device() {
  const std::lock_guard lock(mutex_);
  if (host_ && current == Current::Device) {
    current = Current::Both;
  }
  stamp_ = 0;
  check(drop_replicas(), sylvite_error_code_device_free_failed, "free a buffer's device memory");
}

bool Allocation::synchronize() const {
  bool waited = false;
  for (const Replica *replica = replicas_; replica; replica = replica->next) {
    const DeviceContext *context = replica->context;
    if (context && context->is_alive()) {
      const ContextScope scope(*context);
      synchronize_context();
      waited = true;
    }
  }
  return waited;
}

} // namespace sylvite::runtime
