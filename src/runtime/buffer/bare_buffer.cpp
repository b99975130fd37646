#include "runtime/buffer/bare_buffer.h"

#include "runtime/buffer/transfer.h"
#include "runtime/device/device_pool.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

namespace sylvite::runtime::bare {
namespace {

constexpr uint64_t host_dirty = sylvite_buffer_flag_host_dirty;
constexpr uint64_t device_dirty = sylvite_buffer_flag_device_dirty;

using Shared = std::atomic_ref<uint64_t>;

/// A descriptor has no lock of its own, so each borrows one of these.
std::mutex &mutex_for(const sylvite_buffer_t &buffer) {
  static std::mutex mutexes[31];
  return mutexes[reinterpret_cast<uintptr_t>(&buffer) % std::size(mutexes)];
}

/// The device memory that the runtime has given to descriptors, by their `device` field. A new context reuses the
/// addresses of a destroyed one, whose descriptors may live on, so the host pointer tells those apart.
class OwnedBlocks {
public:
  struct Block {
    DeviceContext *context;
    CUdeviceptr address;
  };

  static OwnedBlocks &get() {
    static auto *blocks = new OwnedBlocks; // Static destructors may still free buffers.
    return *blocks;
  }

  void add(uint64_t device, const uint8_t *host, const Block &block) {
    const std::lock_guard lock(mutex_);
    blocks_[{device, reinterpret_cast<uintptr_t>(host)}] = block;
  }

  std::optional<Block> find(const sylvite_buffer_t &buffer) {
    const std::lock_guard lock(mutex_);
    const auto found = locate(buffer);
    return found != blocks_.end() ? std::optional(found->second) : std::nullopt;
  }

  void remove(const sylvite_buffer_t &buffer) {
    const std::lock_guard lock(mutex_);
    if (const auto found = locate(buffer); found != blocks_.end()) {
      blocks_.erase(found);
    }
  }

private:
  using Blocks = std::map<std::pair<uint64_t, uintptr_t>, Block>;

  Blocks::iterator locate(const sylvite_buffer_t &buffer) {
    if (const auto exact = blocks_.find({buffer.device, reinterpret_cast<uintptr_t>(buffer.host)});
        exact != blocks_.end()) {
      return exact;
    }
    // The user may have given it other host memory since.
    const auto last = blocks_.upper_bound({buffer.device, UINTPTR_MAX});
    const auto alive = std::find_if(blocks_.lower_bound({buffer.device, 0}), last,
                                    [](const auto &entry) { return entry.second.context->is_alive(); });
    return alive == last ? blocks_.end() : alive;
  }

  std::mutex mutex_;
  Blocks blocks_;
};

uint64_t dirty_side(sylvite_buffer_t &buffer, const char *name) {
  const uint64_t dirty = Shared(buffer.flags).load() & (host_dirty | device_dirty);
  if (dirty == (host_dirty | device_dirty) && buffer.host) {
    fail(sylvite_error_code_host_and_device_dirty,
         "Both host_dirty and device_dirty are set on %s. Clear the flag of the side whose contents you do not want.",
         name);
  }
  return buffer.host ? dirty : dirty & device_dirty;
}

void set_dirty_side(sylvite_buffer_t &buffer, uint64_t side) {
  const Shared flags(buffer.flags);
  flags.store((flags.load() & ~(host_dirty | device_dirty)) | side);
}

/// The side to be overwritten skips its transfer, so if the call fails `side` is still the newer one.
void restore_on_failure(Call &call, sylvite_buffer_t &buffer, uint64_t side) {
  const auto restore = [](Call &owner, const Call::Cleanup &cleanup) {
    if (owner.failed()) {
      set_dirty_side(*static_cast<sylvite_buffer_t *>(cleanup.data), reinterpret_cast<uintptr_t>(cleanup.detail));
    }
  };
  call.defer({restore, 0, &buffer, reinterpret_cast<void *>(side)});
}

void copy(Call &call, Direction direction, sylvite_buffer_t &buffer, const char *name) {
  call.refuse_under_capture(direction == Direction::ToDevice ? "upload" : "copy back", name);
  DeviceContext *owner = owning_context(buffer);
  if (owner) {
    owner->require_contents(direction == Direction::ToDevice ? sylvite_error_code_copy_to_device_failed
                                                             : sylvite_error_code_copy_to_host_failed,
                            name);
  }
  CUstream stream = call.stream();
  if (stream && owner && owner != &call.device()) {
    stream = nullptr;
  }
  DeviceContext &context = owner ? *owner : call.device();
  const ContextScope scope(context);
  // The descriptor does not say which stream last used it, so unless the caller names one, wait for all.
  if (!stream) {
    context.synchronize();
  }
  transfer(direction, Footprint::of(buffer), buffer.host, buffer.device, stream, name);
  set_dirty_side(buffer, 0);
}

void allocate_locked(Call &call, sylvite_buffer_t &buffer, const char *name) {
  if (buffer.device != 0) {
    return;
  }
  call.refuse_under_capture("allocate device memory for", name);
  const Footprint footprint = Footprint::of(buffer);
  const CUdeviceptr block = allocate_on_device(call.device(), footprint.span, name);
  free_if_throws(block, [&] { OwnedBlocks::get().add(block - footprint.begin, buffer.host, {&call.device(), block}); });
  set_dirty_side(buffer, buffer.host ? host_dirty : 0);
  buffer.device_interface = sylvite_cuda_device_interface();
  Shared(buffer.device).store(block - footprint.begin);
}

} // namespace

void use_on_host(Call &call, sylvite_buffer_t &buffer, const char *name, int access) {
  if (!buffer.host) {
    fail(sylvite_error_code_host_is_null, "The host needs %s, but it has %s.", name,
         buffer.device != 0 ? "only device memory" : "no memory");
  }
  if (Shared(buffer.device).load() == 0) {
    return;
  }
  const bool writes = access != sylvite_rt_read;
  if (const uint64_t dirty = dirty_side(buffer, name); writes ? dirty == host_dirty : dirty != device_dirty) {
    return;
  }
  const std::lock_guard lock(mutex_for(buffer));
  if (dirty_side(buffer, name) == device_dirty) {
    if ((access & sylvite_rt_read) != 0 || call.in_place()) {
      copy(call, Direction::ToHost, buffer, name);
    } else {
      restore_on_failure(call, buffer, device_dirty);
    }
  }
  if (writes) {
    set_dirty_side(buffer, host_dirty);
  }
}

uint64_t use_on_device(Call &call, sylvite_buffer_t &buffer, const char *name, int access) {
  const bool writes = access != sylvite_rt_read;
  if (const uint64_t device = Shared(buffer.device).load(); device != 0) {
    if (const uint64_t dirty = dirty_side(buffer, name); writes ? dirty == device_dirty : dirty != host_dirty) {
      return device;
    }
  }
  const std::lock_guard lock(mutex_for(buffer));
  allocate_locked(call, buffer, name);
  const uint64_t dirty = dirty_side(buffer, name);
  if ((access & sylvite_rt_read) != 0 || call.in_place()) {
    if (dirty == host_dirty) {
      copy(call, Direction::ToDevice, buffer, name);
    }
  } else if (buffer.host && dirty != device_dirty) {
    restore_on_failure(call, buffer, host_dirty);
  }
  if (writes) {
    set_dirty_side(buffer, device_dirty);
  }
  return buffer.device;
}

void allocate_device(Call &call, sylvite_buffer_t &buffer, const char *name) {
  const std::lock_guard lock(mutex_for(buffer));
  // The caller may be about to fill it and set device_dirty, which must not meet a host_dirty that it never set.
  const uint64_t dirty = buffer.device != 0 ? dirty_side(buffer, name) : buffer.flags & host_dirty;
  allocate_locked(call, buffer, name);
  set_dirty_side(buffer, dirty);
}

void free_device(sylvite_buffer_t &buffer) {
  const auto block = OwnedBlocks::get().find(buffer);
  OwnedBlocks::get().remove(buffer);
  buffer.device = 0;
  buffer.device_interface = nullptr;
  buffer.flags &= ~device_dirty;
  if (block && block->context->is_alive()) {
    const ContextScope scope(*block->context);
    check(free_on_device(block->address), sylvite_error_code_device_free_failed, "free a buffer's device memory");
  }
}

DeviceContext *owning_context(const sylvite_buffer_t &buffer) {
  const auto block = OwnedBlocks::get().find(buffer);
  return block ? block->context : nullptr;
}

} // namespace sylvite::runtime::bare
