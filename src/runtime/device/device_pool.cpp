#include "runtime/device/device_pool.h"

#include "runtime/call/failure.h"

#include <algorithm>
#include <vector>

namespace sylvite::runtime {
namespace {

// Nothing tells us when a stream is destroyed, so only the most recent ones keep their blocks.
constexpr size_t pooled_streams = 64;

} // namespace

CUdeviceptr DevicePool::allocate(size_t bytes, const char *name) {
  const RelaxedCapture relaxed;
  CUdeviceptr address = 0;
  const size_t request = std::max<size_t>(bytes, 1);
  CUresult result = driver().cuMemAlloc(&address, request);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    release_unused();
    result = driver().cuMemAlloc(&address, request);
  }
  if (result != CUDA_SUCCESS) {
    check(result, sylvite_error_code_device_malloc_failed,
          format("allocate %zu bytes of device memory for", bytes).c_str(), name);
  }
  return address;
}

CUresult DevicePool::free(CUdeviceptr address) {
  const RelaxedCapture relaxed;
  return driver().cuMemFree(address);
}

CUdeviceptr DevicePool::borrow(uint64_t stream_id, size_t bytes, const char *name) {
  {
    const std::lock_guard lock(mutex_);
    auto best = unused_.end();
    for (auto block = unused_.begin(); block != unused_.end(); ++block) {
      if (block->stream_id == stream_id && block->bytes >= bytes &&
          (best == unused_.end() || block->bytes < best->bytes)) {
        best = block;
      }
    }
    if (best != unused_.end()) {
      borrowed_.splice(borrowed_.begin(), unused_, best);
      return best->address;
    }
  }
  evict_for(stream_id);
  Blocks fresh{{0, bytes, stream_id}};
  fresh.front().address = allocate(bytes, name);
  const std::lock_guard lock(mutex_);
  borrowed_.splice(borrowed_.begin(), fresh);
  return borrowed_.front().address;
}

void DevicePool::give_back(CUdeviceptr address) {
  const std::lock_guard lock(mutex_);
  const auto block = std::find_if(borrowed_.begin(), borrowed_.end(),
                                  [address](const Block &each) { return each.address == address; });
  unused_.splice(unused_.begin(), borrowed_, block);
}

/// A new block replaces the stream's largest unused one, which was too small. So a stream never has more blocks than
/// it has used at once, and since they only grow, a repeated call soon allocates nothing.
void DevicePool::evict_for(uint64_t stream_id) {
  Blocks evicted;
  {
    const std::lock_guard lock(mutex_);
    std::vector<uint64_t> recent{stream_id};
    auto largest = unused_.end();
    for (auto next = unused_.begin(); next != unused_.end();) {
      const auto block = next++;
      if (block->stream_id == stream_id) {
        largest = largest == unused_.end() || block->bytes > largest->bytes ? block : largest;
      } else if (std::find(recent.begin(), recent.end(), block->stream_id) == recent.end()) {
        if (recent.size() < pooled_streams) {
          recent.push_back(block->stream_id);
        } else {
          evicted.splice(evicted.end(), unused_, block);
        }
      }
    }
    if (largest != unused_.end()) {
      evicted.splice(evicted.end(), unused_, largest);
    }
  }
  free_all(evicted);
}

void DevicePool::release_unused() {
  Blocks evicted;
  {
    const std::lock_guard lock(mutex_);
    evicted.swap(unused_);
  }
  free_all(evicted);
}

void DevicePool::free_all(const Blocks &blocks) {
  // Freeing fails only in a broken context, which the next driver call reports.
  for (const Block &block : blocks) {
    free(block.address);
  }
}

} // namespace sylvite::runtime
