#include "sim/exec/mbarrier.h"

#include "sim/error.h"
#include "sim/exec/memory_access.h"

#include <cstdlib>

namespace sylvite::sim {

void MBarrier::arrive(Block &block, int64_t count) {
  if (count > pending_) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "too many arrivals at an mbarrier, which ", describe());
  }
  pending_ -= count;
  advance(block);
}

void MBarrier::expect_bytes(Block &block, int64_t bytes) {
  pending_bytes_ += bytes;
  if (std::abs(pending_bytes_) > max_count) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "an mbarrier cannot count ", pending_bytes_, " bytes; the limit is ", max_count);
  }
  advance(block);
}

void MBarrier::advance(Block &block) {
  block.note_progress();
  if (pending_ == 0 && pending_bytes_ == 0) {
    phase_++;
    pending_ = expected_;
    published_ = gathered_;
    block.note_event();
  }
}

std::string MBarrier::describe() const {
  return text("is in phase ", phase_, " and lacks ", pending_, " of ", expected_, " arrivals and ", pending_bytes_,
              " bytes");
}

MBarrier &find_mbarrier(Warp &warp, int lane, const Instruction &instruction, size_t address_index) {
  Lanes addresses;
  addresses[lane] = shared_address(warp, lane, instruction, address_index, 8, 8);
  const auto address = static_cast<uint32_t>(addresses[lane]);
  const auto found = warp.block.mbarriers.find(address);
  if (found == warp.block.mbarriers.end()) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "use of an mbarrier that is not initialized: ", warp.thread_name(lane), " names ",
         warp.block.shared.describe(address));
  }
  warp.block.shared.access(warp.threads(lane_bit(lane)), addresses, 8, Access::StrongRead, instruction);
  return found->second;
}

} // namespace sylvite::sim
