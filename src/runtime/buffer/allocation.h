// The memory behind Runtime::Buffers: a host copy, a device copy for each CUDA context that has used it, and which of
// them are current. Views find it through their descriptor's `padding`.
//
// Host memory is *exposed* if the program holds a pointer to it, and so may read or write it unseen. Unless the buffer
// is kept on the device, the host's copy is then the one that counts between calls: see exposed_memory.cpp.
#pragma once

#include "runtime/buffer/transfer.h"
#include "runtime/call/call.h"
#include "sylvite/runtime/buffer_base.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace sylvite::runtime {

using Runtime::detail::Current;

/// Using it from many threads is safe, and takes no lock unless something must change. Freeing device memory or
/// wrapping some must not run at the same time as any other use.
class Allocation : public Runtime::detail::Coherence {
public:
  struct HostBlock {
    void *pointer = nullptr;
    void (*deallocate)(void *) = nullptr;
  };

  /// Makes `buffer` the only view of a new allocation that tracks its memory, starting from its flags. The allocation
  /// frees `block`; without one, the host memory is the user's, who may write to it unseen. A failure changes nothing.
  static Allocation *attach(sylvite_buffer_t &buffer, HostBlock block);
  /// The same for `bytes` of the call's own memory on each side, whose contents do not matter yet.
  static Allocation *attach_temporary(sylvite_buffer_t &buffer, size_t bytes, Call &call);

  /// The allocation that `buffer` is a view of, or null for a bare descriptor. Takes in what was set in it by hand.
  static Allocation *of(sylvite_buffer_t &buffer);

  void retain() { references_++; }
  void release();

  /// Brings one side of `view` up to date for a sylvite_rt_read, _overwrite or _read_write.
  void use_on_host(Call &call, const sylvite_buffer_t &view, const char *name, int access);
  uint64_t use_on_device(Call &call, sylvite_buffer_t &view, const char *name, int access);

  /// Reads a table that the call's pipeline was promised does not change. Other pipelines are promised nothing.
  uint64_t use_as_immutable(Call &call, sylvite_buffer_t &view, const char *name);

  /// A number that changes whenever the runtime sees the contents change, and that no other allocation has had.
  uint64_t stamp();
  /// False if a graph, or the program's own kernels, can write the device copy.
  bool sees_device_writes() const { return host_ && !is_device_exposed_ && !is_watched_; }
  void note_device_pointer_escaped() { is_device_exposed_ = true; }

  /// For a pointer that may be kept for ever. The host copy must be current.
  void note_host_pointer_escaped(bool is_writable);
  /// For wrapped memory that nobody writes.
  void note_host_is_constant() { exposure_ = Exposure::None; }
  /// For a writable pointer that is given up again. See HostView.
  void add_host_view();
  void remove_host_view();

  /// Brings the device copy up to date, taking exposed memory to have been written.
  void copy_to_device(Call &call, sylvite_buffer_t &view, const char *name);
  void keep_on_device(Call &call, sylvite_buffer_t &view, const char *name, bool keep);

  Current current_side(Call &call);
  void set_host_dirty(Call &call, bool dirty);
  void set_device_dirty(Call &call, bool dirty);

  /// For a view with no memory: gives it device memory alone, in a new allocation.
  static void attach_device_only(sylvite_buffer_t &buffer, Call &call);
  void allocate_device(Call &call, const char *name);
  void wrap_device(const sylvite_buffer_t &view, uint64_t address);
  /// Copies a result back first.
  void free_device(Call &call, const char *name);
  bool wraps_device() const;
  bool owns_host() const { return block_.pointer != nullptr; }
  /// Waits for all work in the contexts that have used this. False if none has.
  bool synchronize() const;

  /// Updates the view's `device` and `device_interface`.
  void describe(sylvite_buffer_t &view) const;

private:
  enum class Exposure { None, Readable, Writable };
  struct Loan;
  struct Watch;
  struct WatchDuty;

  /// A device copy.
  struct Replica {
    std::atomic<DeviceContext *> context{nullptr}; ///< For wrapped memory, the last one to use it, if any has.
    CUdeviceptr origin = 0;                        ///< The device's counterpart of host_.
    bool owned = false;
    std::atomic<bool> valid{false};
    std::atomic<uint64_t>
        streams; ///< The id of the stream that kernels have used it on; or no_stream, or many_streams.
    Replica *next = nullptr;

    void note_use(uint64_t used);
    CUstream order_after_uses(Call &call, DeviceContext &owner) const;
  };

  /// A table of one pipeline, which has uploaded this view of exposed memory and need not again.
  struct ImmutableUse {
    uint64_t module_id;
    const char *name;
    const uint8_t *host;
    bool operator==(const ImmutableUse &) const = default;
  };

  Allocation(const sylvite_buffer_t &buffer, HostBlock block);
  ~Allocation();

  bool holds(const sylvite_buffer_t &view) const;
  bool keeps_contents(const Call &call, const sylvite_buffer_t &view, int access) const;
  uint64_t address_in(const Replica &replica, const sylvite_buffer_t &view) const;
  Replica *find_replica(const DeviceContext &context) const;
  Replica *leading_replica() const;
  bool is_host_writable_unseen() const { return !is_kept_ && (exposure_ == Exposure::Writable || host_views_ > 0); }
  bool needs_loan(const Call &call, int access) const;

  // These need the lock.
  Replica &prepare_replica(Call &call, sylvite_buffer_t &view, const char *name, int access);
  void set_state(Current state);
  void assume_host_written();
  Loan *find_loan(const Call &call, const sylvite_buffer_t &view) const;
  Replica &lend_to_device(Call &call, sylvite_buffer_t &view, const char *name, int access);
  void reclaim_for_host(Call &call, const sylvite_buffer_t &view, const char *name, int access);
  void watch_replays(Call &call, Replica &replica, const sylvite_buffer_t &view, const char *name);
  void take_in_replays(Call &call, const char *name);
  void drop_watches();
  Replica &add_replica(std::unique_ptr<Replica> fresh, DeviceContext *context, CUdeviceptr origin, bool owned);
  Replica &ensure_replica(Call &call, const char *name);
  void download(Call &call, const char *name);
  void upload(Call &call, Replica &replica, const char *name);
  void keep_only(Replica *replica);
  void restore_on_failure(Call &call, Replica *replica);
  CUresult drop_replicas();

  std::atomic<int> references_{1};
  /// What `current` says too, unless a graph writes this. Then that is always Device, so that every host access asks.
  std::atomic<Current> state_{Current::Both};
  std::atomic<Exposure> exposure_{Exposure::None};
  std::atomic<int> host_views_{0};
  std::atomic<int> loans_{0};
  std::atomic<bool> is_kept_{false};
  std::atomic<bool> is_device_exposed_{false};
  /// Whether the device has been written since its memory was wrapped. Until then its contents are only assumed newer.
  std::atomic<bool> holds_result_{false};
  std::atomic<bool> is_watched_{false};
  Watch *watches_ = nullptr;
  std::vector<ImmutableUse> immutable_uses_;
  std::atomic<Replica *> replicas_{nullptr};
  std::atomic<bool> has_had_device_{false};
  std::atomic<uint64_t> stamp_{0}; ///< 0 until it is asked for after a change.
  uint8_t *const host_; ///< The first view's element at its min coordinates. Null if there is only device memory.
  const HostBlock block_;
  Footprint footprint_;
  size_t element_count_;
  bool is_temporary_ = false;
  std::mutex mutex_;
};

/// Exposes a buffer's host memory while it lives, as data() does for ever.
class HostView {
public:
  explicit HostView(const Runtime::BufferBase &buffer);
  ~HostView();
  HostView(const HostView &) = delete;
  HostView &operator=(const HostView &) = delete;

private:
  Allocation *allocation_;
};

} // namespace sylvite::runtime
