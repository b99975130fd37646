// An mbarrier object: a phase completes when its arrivals and the bytes that it expects have all come.
#pragma once

#include "sim/exec/warp.h"

namespace sylvite::sim {

class MBarrier {
public:
  static constexpr int64_t max_count = (1 << 20) - 1;

  MBarrier(int64_t count, Agent engine) : expected_(count), pending_(count), engine_(engine) {}

  uint64_t phase() const { return phase_; }
  /// The agent of the copies that complete here.
  Agent engine() const { return engine_; }
  /// What the current phase will publish, and what the completed ones have.
  Clock &gathered() { return gathered_; }
  const Clock &published() const { return published_; }

  void arrive(Block &block, int64_t count);
  void expect_bytes(Block &block, int64_t bytes);
  std::string describe() const;

private:
  void advance(Block &block);

  int64_t expected_, pending_, pending_bytes_ = 0;
  uint64_t phase_ = 0;
  Agent engine_;
  Clock gathered_, published_;
};

/// The initialized mbarrier that one lane names in one of an instruction's addresses.
MBarrier &find_mbarrier(Warp &warp, int lane, const Instruction &instruction, size_t address_index);

} // namespace sylvite::sim
