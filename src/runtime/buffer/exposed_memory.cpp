// Host memory that the program can point to. Between calls its host copy is the one that counts, so a call *borrows*
// each view that it uses: it uploads the view before reading it, and copies it back before returning if it wrote it.
// Only the view's own elements move, so calls on other threads may borrow other parts.
#include "runtime/buffer/allocation.h"

#include <algorithm>

namespace sylvite::runtime {

/// Its fields are guarded by the allocation's lock.
struct Allocation::Loan : Call::Duty {
  Loan(Allocation &lender, Replica &replica, const sylvite_buffer_t &view, const char *name)
      : lender(lender), replica(replica), host(view.host), device(lender.address_in(replica, view)),
        footprint(Footprint::of(view)), name(name) {
    lender.loans_++;
  }
  ~Loan() override { lender.loans_--; }
  Loan(const Loan &) = delete;
  Loan &operator=(const Loan &) = delete;

  /// Nothing but this call's kernels, on its stream, has written these elements.
  void copy_back(Call &call) {
    call.device();
    transfer(Direction::ToHost, footprint, host, device, call.stream(), name);
    side = Current::Both;
  }

  /// Once both sides agree on the whole allocation, its flags say so.
  void note_agreement() const {
    if (host == lender.host_ && footprint == lender.footprint_) {
      replica.valid = true;
      lender.set_state(Current::Both);
    }
  }

  void discharge(Call &call) override {
    // The call's other threads have finished, so this waits without the lock.
    if (side == Current::Device && !call.failed()) {
      copy_back(call);
      const std::lock_guard lock(lender.mutex_);
      note_agreement();
    }
  }

  Allocation &lender;
  Replica &replica;
  uint8_t *host;
  CUdeviceptr device;
  Footprint footprint;
  const char *name;
  Current side = Current::Host;
};

bool Allocation::needs_loan(const Call &call, int access) const {
  // A pointer to const needs results brought back, but causes no uploads of an input.
  return loans_ > 0 || is_host_writable_unseen() ||
         (exposure_ == Exposure::Readable && !is_kept_ && (access != sylvite_rt_read || call.in_place()));
}

Allocation::Loan *Allocation::find_loan(const Call &call, const sylvite_buffer_t &view) const {
  return call.find_duty<Loan>([&](const Loan &loan) {
    return &loan.lender == this && loan.host == view.host && loan.footprint == Footprint::of(view);
  });
}

Allocation::Replica &Allocation::lend_to_device(Call &call, sylvite_buffer_t &view, const char *name, int access) {
  Replica &replica = ensure_replica(call, name);
  const bool reads = (access & sylvite_rt_read) != 0 || call.in_place();
  call.refuse_under_capture(reads ? "upload" : "copy back", name);
  Loan *loan = find_loan(call, view);
  if (!loan) {
    take_in_replays(call, name);
    download(call, name);
    auto fresh = std::make_unique<Loan>(*this, replica, view, name);
    loan = fresh.get();
    call.add_duty(std::move(fresh));
  }
  if (reads && loan->side == Current::Host) {
    stamp_ = 0;
    transfer(Direction::ToDevice, loan->footprint, loan->host, loan->device,
             replica.order_after_uses(call, call.device()), name);
    loan->side = Current::Both;
    loan->note_agreement();
  }
  if (access != sylvite_rt_read) {
    keep_only(nullptr);
    loan->side = Current::Device;
  }
  describe(view);
  return replica;
}

/// For a stage on the host that follows one on the device.
void Allocation::reclaim_for_host(Call &call, const sylvite_buffer_t &view, const char *name, int access) {
  Loan *loan = find_loan(call, view);
  if (!loan) {
    return;
  }
  if (loan->side == Current::Device && ((access & sylvite_rt_read) != 0 || call.in_place())) {
    call.refuse_under_capture("copy back", name);
    loan->copy_back(call);
  }
  if (access != sylvite_rt_read) {
    loan->side = Current::Host;
  }
}

void Allocation::assume_host_written() {
  if (is_host_writable_unseen() && state_ != Current::Device) {
    keep_only(nullptr);
  }
}

uint64_t Allocation::use_as_immutable(Call &call, sylvite_buffer_t &view, const char *name) {
  std::unique_lock lock(mutex_);
  if (!is_host_writable_unseen() || loans_ > 0) {
    lock.unlock();
    return use_on_device(call, view, name, sylvite_rt_read);
  }
  // Pipelines come and go unseen. Forgetting them costs each an upload.
  constexpr size_t most_uses = 256;
  const uint64_t stream_id = call.stream_id();
  const ImmutableUse use{call.module_id(), name, view.host};
  if (std::ranges::find(immutable_uses_, use) == immutable_uses_.end()) {
    assume_host_written();
    if (immutable_uses_.size() == most_uses) {
      immutable_uses_.clear();
    }
    immutable_uses_.push_back(use);
  }
  Replica &replica = prepare_replica(call, view, name, sylvite_rt_read);
  replica.note_use(stream_id);
  return address_in(replica, view);
}

void Allocation::note_host_pointer_escaped(bool is_writable) {
  Exposure seen = exposure_;
  const Exposure wanted = is_writable ? Exposure::Writable : Exposure::Readable;
  while (seen < wanted && !exposure_.compare_exchange_weak(seen, wanted)) {
  }
}

void Allocation::add_host_view() {
  Call call(nullptr);
  const std::lock_guard lock(mutex_);
  take_in_replays(call, "a buffer");
  download(call, "a buffer");
  keep_only(nullptr);
  host_views_++;
}

void Allocation::remove_host_view() {
  const std::lock_guard lock(mutex_);
  assume_host_written();
  host_views_--;
}

HostView::HostView(const Runtime::BufferBase &buffer)
    : allocation_(Allocation::of(const_cast<sylvite_buffer_t &>(*buffer.raw_buffer()))) {
  if (!allocation_ || !buffer.raw_buffer()->host) {
    fail(sylvite_error_code_host_is_null, "The buffer has no host memory to view.");
  }
  allocation_->add_host_view();
  allocation_->retain();
}

HostView::~HostView() {
  allocation_->remove_host_view();
  allocation_->release();
}

} // namespace sylvite::runtime
