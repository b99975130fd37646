#include "runtime/buffer/allocation.h"

#include "runtime/device/constant_bank.h"
#include "runtime/device/device_pool.h"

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
CUstream Allocation::Replica::order_after_uses(Call &call, DeviceContext &owner) const {
  const uint64_t seen = streams.load();
  if (seen == Call::legacy_stream) {
    return nullptr;
  }
  if (seen != no_stream && seen != call.stream_id()) {
    owner.synchronize();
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
    allocation->holds_result_ = (buffer.flags & sylvite_buffer_flag_device_dirty) != 0;
  }
  if (buffer.host && !block.pointer) {
    allocation->exposure_ = Exposure::Writable;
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
  const CUdeviceptr block = allocate_on_device(call.device(), footprint.span, "a buffer");
  sylvite_buffer_t attached = buffer;
  attached.device = block - footprint.begin;
  attached.device_interface = sylvite_cuda_device_interface();
  Replica &replica = *free_if_throws(block, [&] { return attach(attached, {}); })->replicas_;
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
    Call call(nullptr);
    if ((requested & sylvite_buffer_flag_device_dirty) != 0) {
      allocation->set_device_dirty(call, true);
    } else if ((requested & sylvite_buffer_flag_host_dirty) != 0) {
      allocation->set_host_dirty(call, true);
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
  if (!owned) {
    is_kept_ = true;
    is_device_exposed_ = true;
  }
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
  return add_replica(std::move(fresh), &context, allocate_on_device(context, footprint_.span, name) - footprint_.begin,
                     true);
}

void Allocation::set_state(Current state) {
  state_ = state;
  current = is_watched_ ? Current::Device : state;
}

/// Makes `replica`, or the host if it is null, the only current copy.
void Allocation::keep_only(Replica *replica) {
  stamp_ = 0;
  for (Replica *each = replicas_; each; each = each->next) {
    each->valid = each == replica;
  }
  set_state(replica ? Current::Device : Current::Host);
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
  if (state_ != Current::Device) {
    return;
  }
  call.refuse_under_capture("copy back", name);
  const Replica &replica = *leading_replica();
  DeviceContext &context = replica.context ? *replica.context : call.device();
  context.require_contents(sylvite_error_code_copy_to_host_failed, name);
  // The call's stream belongs to the call's context, which may be another.
  Call on_legacy_stream(nullptr);
  Call &ordered = call.stream() && &call.device() == &context ? call : on_legacy_stream;
  const ContextScope scope(context);
  transfer(Direction::ToHost, footprint_, host_, replica.origin, replica.order_after_uses(ordered, context), name);
  set_state(Current::Both);
}

void Allocation::upload(Call &call, Replica &replica, const char *name) {
  call.refuse_under_capture("upload", name);
  download(call, name);
  // If this fails half done, what is there cannot be trusted.
  replica.valid = false;
  transfer(Direction::ToDevice, footprint_, host_, replica.origin, replica.order_after_uses(call, call.device()), name);
  set_state(Current::Both);
  replica.valid = true;
}

void Allocation::use_on_host(Call &call, const sylvite_buffer_t &view, const char *name, int access) {
  if (!host_) {
    fail(sylvite_error_code_host_is_null, "The host needs %s, but it has only device memory.", name);
  }
  const bool writes = access != sylvite_rt_read;
  if ((writes ? state_ == Current::Host : state_ != Current::Device) && loans_ == 0 && !is_watched_) {
    return;
  }
  const std::lock_guard lock(mutex_);
  take_in_replays(call, name);
  reclaim_for_host(call, view, name, access);
  if (keeps_contents(call, view, access)) {
    download(call, name);
  } else if (state_ == Current::Device) {
    restore_on_failure(call, leading_replica());
  }
  if (writes) {
    keep_only(nullptr);
  }
}

Allocation::Replica &Allocation::prepare_replica(Call &call, sylvite_buffer_t &view, const char *name, int access) {
  Replica &replica = ensure_replica(call, name);
  take_in_replays(call, name);
  if (keeps_contents(call, view, access)) {
    if (!replica.valid) {
      upload(call, replica, name);
    }
  } else {
    restore_on_failure(call, state_ == Current::Device ? leading_replica() : nullptr);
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
  const bool writes = access != sylvite_rt_read;
  const bool is_ready = replica && replica->valid && (!writes || state_ == Current::Device);
  if (!is_ready || needs_loan(call, access)) [[unlikely]] {
    const std::lock_guard lock(mutex_);
    replica = needs_loan(call, access) ? &lend_to_device(call, view, name, access)
                                       : &prepare_replica(call, view, name, access);
  }
  if (writes) {
    if (stamp_ != 0 || !holds_result_) {
      stamp_ = 0;
      holds_result_ = true;
    }
    if (stream_id == Call::any_stream && host_ && !is_temporary_) [[unlikely]] {
      const std::lock_guard lock(mutex_);
      watch_replays(call, *replica, view, name);
    }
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
  const std::lock_guard lock(mutex_);
  assume_host_written();
  prepare_replica(call, view, name, sylvite_rt_read);
}

void Allocation::keep_on_device(Call &call, sylvite_buffer_t &view, const char *name, bool keep) {
  if (keep) {
    copy_to_device(call, view, name);
  } else if (host_) {
    use_on_host(call, view, name, sylvite_rt_read);
  }
  is_kept_ = keep;
}

Current Allocation::current_side(Call &call) {
  if (is_watched_) {
    const std::lock_guard lock(mutex_);
    take_in_replays(call, "a buffer");
  }
  return state_;
}

void Allocation::set_host_dirty(Call &call, bool dirty) {
  const std::lock_guard lock(mutex_);
  take_in_replays(call, "a buffer");
  if (dirty && host_) {
    if (exposure_ != Exposure::Writable && host_views_ == 0) {
      download(call, "a buffer"); // No pointer can have written the host copy, so this overwrites nothing.
    } else if (state_ == Current::Device && holds_result_) {
      fail(sylvite_error_code_host_and_device_dirty,
           "set_host_dirty() would drop a result that only the GPU has. Call copy_to_host() before you write to the "
           "host memory, or set_device_dirty(false) first if you do not want that result.");
    }
    keep_only(nullptr);
  } else if (!dirty && state_ == Current::Host) {
    if (Replica *replica = leading_replica()) {
      replica->valid = true;
    }
    set_state(Current::Both);
  }
}

void Allocation::set_device_dirty(Call &call, bool dirty) {
  const std::lock_guard lock(mutex_);
  Replica *replica = leading_replica();
  if (dirty && replica) {
    // The user's own kernel wrote it, on some stream.
    replica->streams = many_streams;
    holds_result_ = true;
    keep_only(replica);
  } else if (!dirty && host_) {
    take_in_replays(call, "a buffer");
    set_state(state_ == Current::Device ? Current::Both : state_.load());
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
  holds_result_ = false;
  if (state_ != Current::Host) {
    keep_only(&replica);
  }
}

bool Allocation::wraps_device() const {
  const Replica *replica = replicas_;
  return replica && !replica->owned;
}

CUresult Allocation::drop_replicas() {
  drop_watches();
  CUresult first_failure = CUDA_SUCCESS;
  while (replicas_) {
    const std::unique_ptr<Replica> replica(replicas_);
    replicas_ = replica->next;
    if (replica->owned && replica->context.load()->is_alive()) {
      const ContextScope scope(*replica->context);
      const CUresult result = free_on_device(replica->origin + footprint_.begin);
      first_failure = first_failure == CUDA_SUCCESS ? result : first_failure;
    }
  }
  return first_failure;
}

void Allocation::free_device(Call &call, const char *name) {
  const std::lock_guard lock(mutex_);
  if (!host_ && replicas_ && !wraps_device() && references_ > 1) {
    fail(sylvite_error_code_device_free_failed,
         "Other views share the device memory of %s, and it has no host memory to fall back on. Its memory is freed "
         "along with the last view.",
         name);
  }
  take_in_replays(call, name);
  const bool has_result = host_ && state_ == Current::Device && holds_result_;
  const DeviceContext *context = has_result ? leading_replica()->context.load() : nullptr;
  const bool is_lost = context && context->is_destroyed();
  if (has_result && !is_lost) {
    download(call, name);
  }
  const CUresult result = drop_replicas();
  set_state(host_ && state_ == Current::Device ? Current::Both : state_.load());
  stamp_ = 0;
  is_kept_ = false;
  is_device_exposed_ = false;
  check(result, sylvite_error_code_device_free_failed, "free a buffer's device memory");
  if (is_lost) {
    context->require_contents(sylvite_error_code_copy_to_host_failed, name);
  }
}

bool Allocation::synchronize() const {
  bool waited = false;
  for (const Replica *replica = replicas_; replica; replica = replica->next) {
    DeviceContext *context = replica->context;
    if (context && context->is_alive()) {
      const ContextScope scope(*context);
      context->synchronize();
      waited = true;
    }
  }
  return waited;
}

} // namespace sylvite::runtime
