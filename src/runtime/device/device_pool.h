// One CUDA context's device memory. Temporaries are reused only on the stream that last used them, which orders their
// uses without any waiting. Every function needs the context to be current.
#pragma once

#include "runtime/device/driver.h"

#include <cstdint>
#include <exception>
#include <list>
#include <mutex>

namespace sylvite::runtime {

class DevicePool {
public:
  /// Memory that is not pooled. `name` is for messages.
  CUdeviceptr allocate(size_t bytes, const char *name);
  /// Waits for the kernels that use it.
  static CUresult free(CUdeviceptr address);

  /// Returns body(), which records a fresh allocation somewhere.
  template <typename Body>
  static auto free_if_throws(CUdeviceptr address, const Body &body) {
    try {
      return body();
    } catch (const std::exception &) {
      free(address);
      throw;
    }
  }

  /// A temporary for work on a stream.
  CUdeviceptr borrow(uint64_t stream_id, size_t bytes, const char *name);
  void give_back(CUdeviceptr address);

  void release_unused();

private:
  struct Block {
    CUdeviceptr address;
    size_t bytes;
    uint64_t stream_id;
  };
  using Blocks = std::list<Block>;

  void evict_for(uint64_t stream_id);
  static void free_all(const Blocks &blocks);

  std::mutex mutex_;
  // Blocks move between these by splicing, which allocates nothing. Both are most recent first.
  Blocks borrowed_;
  Blocks unused_;
};

} // namespace sylvite::runtime
