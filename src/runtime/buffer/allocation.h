// The memory behind Runtime::Buffers: a host copy, a device copy for each CUDA context that has used it, and which of
// them are current. Views find it through their descriptor's `padding`.
#pragma once

#include "runtime/buffer/transfer.h"
#include "runtime/call/call.h"
#include "sylvite/runtime/buffer_base.h"

#include <atomic>
#include <memory>
#include <mutex>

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

  /// A number that changes whenever the runtime sees the contents change, and that no other allocation has had.
  uint64_t stamp();

  void note_pointer_escaped();
  /// After either of these, the user reports writes through raw pointers.
  void copy_to_device(Call &call, sylvite_buffer_t &view, const char *name);
  void set_host_dirty(bool dirty);

  void set_device_dirty(bool dirty);

  /// For a view with no memory: gives it device memory alone, in a new allocation.
  static void attach_device_only(sylvite_buffer_t &buffer, Call &call);
  void allocate_device(Call &call, const char *name);
  void wrap_device(const sylvite_buffer_t &view, uint64_t address);
  void free_device();
  bool wraps_device() const;
  bool owns_host() const { return block_.pointer != nullptr; }
  /// Waits for all work in the contexts that have used this. False if none has.
  bool synchronize() const;

  /// Updates the view's `device` and `device_interface`.
  void describe(sylvite_buffer_t &view) const;

private:
  enum class Exposure { Private, Escaped, Reported };

  /// A device copy.
  struct Replica {
    std::atomic<DeviceContext *> context{nullptr}; ///< For wrapped memory, the last one to use it, if any has.
    CUdeviceptr origin = 0;                        ///< The device's counterpart of host_.
    bool owned = false;
    std::atomic<bool> valid{false};
    std::atomic<uint64_t>
        streams;              ///< The id of the stream that kernels have used it on; or no_stream, or many_streams.
    uint64_t uploaded_by = 0; ///< A call's serial.
    Replica *next = nullptr;

    void note_use(uint64_t used);
    CUstream order_after_uses(Call &call) const;
  };

  Allocation(const sylvite_buffer_t &buffer, HostBlock block);
  ~Allocation();

  bool holds(const sylvite_buffer_t &view) const;
  bool keeps_contents(const Call &call, const sylvite_buffer_t &view, int access) const;
  uint64_t address_in(const Replica &replica, const sylvite_buffer_t &view) const;
  Replica *find_replica(const DeviceContext &context) const;
  Replica *leading_replica() const;
  Replica &prepare_replica(Call &call, sylvite_buffer_t &view, const char *name, int access);

  // These need the lock.
  Replica &add_replica(std::unique_ptr<Replica> fresh, DeviceContext *context, CUdeviceptr origin, bool owned);
  Replica &ensure_replica(Call &call, const char *name);
  void download(Call &call, const char *name);
  void upload(Call &call, Replica &replica, const char *name);
  void keep_only(Replica *replica);
  void restore_on_failure(Call &call, Replica *replica);
  CUresult drop_replicas();

  std::atomic<int> references_{1};
  std::atomic<Exposure> exposure_{Exposure::Private};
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

} // namespace sylvite::runtime
