// A block's sixteen named barriers, and the barriers within a warp.
#pragma once

#include "sim/exec/warp.h"

namespace sylvite::sim {

enum class BarrierAction { Sync, Arrive, Count, All, Any };

class NamedBarrier {
public:
  /// `expected` is 0 for the whole block.
  void arrive(Warp &warp, Mask lanes, const Instruction &instruction, uint32_t id, uint32_t expected);
  /// If threads wait here for one that never comes, says so.
  std::string describe_absence(const Block &block, uint32_t id) const;
  const Instruction *first_instruction() const { return arrivals_.front().instruction; }

private:
  struct Arrival {
    Warp *warp;
    Mask lanes;
    const Instruction *instruction;
  };

  void check_arrival(const Warp &warp, Mask lanes, const Instruction &instruction, uint32_t id,
                     uint32_t expected) const;
  bool follows_last_phase(const Warp &warp, Mask lanes) const;
  void complete(Block &block);

  std::vector<Arrival> arrivals_;
  std::array<Mask, warp_size> arrived_{}; // For each warp.
  uint32_t expected_ = 0;
  uint32_t warps_arrived_ = 0;
  Clock clock_;

  std::array<Mask, warp_size> last_waiters_{};
  Time last_completion_ = 0;
};

/// Releases the lanes at bar.warp.sync whose live partners have all arrived.
void complete_warp_barriers(Warp &warp);

} // namespace sylvite::sim
