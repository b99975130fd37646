#include "sim/exec/barriers.h"

#include "sim/error.h"
#include "sim/exec/block.h"

namespace sylvite::sim {

namespace {

constexpr const char *not_reached = "a barrier is not reached by all threads: ";

BarrierAction action_of(const Instruction &instruction) {
  return static_cast<BarrierAction>(instruction.variant);
}

} // namespace

bool NamedBarrier::follows_last_phase(const Warp &warp, Mask lanes) const {
  if (last_completion_ == 0 || (last_waiters_[warp.index] & lanes) != 0) {
    return true;
  }
  for (const Warp &other : warp.block.warps) {
    for (const int lane : LanesOf(last_waiters_[other.index])) {
      if (warp.block.ordering.sees(warp.thread(first_lane(lanes)), other.thread(lane), last_completion_)) {
        return true;
      }
    }
  }
  return false;
}

void NamedBarrier::check_arrival(const Warp &warp, Mask lanes, const Instruction &instruction, uint32_t id,
                                 uint32_t expected) const {
  auto who = [&] { return warp.thread_name(first_lane(lanes)); };
  if (!arrivals_.empty() && expected != expected_) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "threads disagree on the size of barrier ", id, ": ", who(), " expects ", expected,
         " threads, but the arrival at ", first_instruction()->location(), " expects ", expected_);
  }
  if ((arrived_[warp.index] & lanes) != 0) {
    fail(CUDA_ERROR_LAUNCH_FAILED, who(), " arrives at barrier ", id, " again before it has completed");
  }
  if (!follows_last_phase(warp, lanes)) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "barrier ", id, " is shared by unrelated threads: ", who(),
         " could have arrived while others were still using it");
  }
  const bool is_whole_block = expected == warp.block.warps.size() * warp_size;
  for (const Arrival &other : arrivals_) {
    const bool both_wait =
        action_of(instruction) != BarrierAction::Arrive && action_of(*other.instruction) != BarrierAction::Arrive;
    const bool must_match = other.warp == &warp || (is_whole_block && both_wait && instruction.has(WholeBlock));
    if (must_match && other.instruction != &instruction && instruction.has(Aligned)) {
      fail(CUDA_ERROR_LAUNCH_FAILED, not_reached, other.warp->thread_name(first_lane(other.lanes)),
           " waits at the aligned barrier at ", other.instruction->location(), ", but ", who(), " is at another");
    }
  }
}

void NamedBarrier::arrive(Warp &warp, Mask lanes, const Instruction &instruction, uint32_t id, uint32_t expected) {
  expected = expected != 0 ? expected : static_cast<uint32_t>(warp.block.warps.size()) * warp_size;
  check_arrival(warp, lanes, instruction, id, expected);
  expected_ = expected;
  arrivals_.push_back({&warp, lanes, &instruction});
  warp.block.ordering.release(warp.threads(lanes), clock_);
  arrived_[warp.index] |= lanes;
  if (arrived_[warp.index] == warp.existing && ++warps_arrived_ * warp_size == expected_) {
    complete(warp.block);
  }
}

void NamedBarrier::complete(Block &block) {
  uint32_t voters = 0, votes = 0;
  for (const auto &[warp, lanes, instruction] : arrivals_) {
    if (action_of(*instruction) > BarrierAction::Arrive) {
      voters += std::popcount(lanes);
      votes += std::popcount(lanes & warp->source_predicate(*instruction, instruction->operands.size() - 1));
    }
  }
  const auto clock = std::make_shared<const Clock>(std::move(clock_));
  std::array<Mask, warp_size> waiters{};
  int waiter_count = 0;
  for (const auto &[warp, lanes, instruction] : arrivals_) {
    const BarrierAction action = action_of(*instruction);
    if (action == BarrierAction::Arrive) {
      continue;
    }
    if (action == BarrierAction::Count) {
      for (const int lane : LanesOf(lanes)) {
        warp->operand(*instruction, 0)[lane] = votes;
      }
    } else if (action != BarrierAction::Sync) {
      const bool holds = action == BarrierAction::All ? votes == voters : votes != 0;
      warp->set_predicate(instruction->operands[0], lanes, holds ? all_lanes : 0);
    }
    block.ordering.adopt(warp->threads(lanes), clock);
    warp->released |= lanes;
    waiters[warp->index] |= lanes;
    waiter_count += std::popcount(lanes);
  }
  *this = {};
  last_waiters_ = waiters;
  last_completion_ = block.ordering.now();
  if (waiter_count == block.launch.thread_count()) {
    block.ordering.settle();
    block.shared.forget_reads();
  }
  block.counter.of_kernel()[SYLVITE_SIM_BARRIERS]++;
  block.note_event();
}

std::string NamedBarrier::describe_absence(const Block &block, uint32_t id) const {
  if (arrivals_.empty() || action_of(*first_instruction()) == BarrierAction::Arrive) {
    return "";
  }
  uint32_t possible_warps = 0;
  std::string absentee;
  for (const Warp &warp : block.warps) {
    const Mask gone = warp.existing & ~warp.live & ~arrived_[warp.index];
    possible_warps += gone == 0;
    if (gone != 0 && absentee.empty()) {
      absentee = warp.thread_name(first_lane(gone));
    }
  }
  if (possible_warps * warp_size >= expected_) {
    return "";
  }
  const Arrival &first = arrivals_.front();
  return text(not_reached, first.warp->thread_name(first_lane(first.lanes)), " waits at barrier ", id, ", but ",
              absentee, " has exited");
}

void complete_warp_barriers(Warp &warp) {
  for (const int lane : LanesOf(warp.at_warp_barrier)) {
    const Mask members = warp.warp_barrier_members[lane] & warp.live;
    if ((members & ~warp.at_warp_barrier) != 0) {
      continue;
    }
    const auto clock = std::make_shared<Clock>();
    warp.block.ordering.release(warp.threads(members), *clock);
    warp.block.ordering.adopt(warp.threads(members), clock);
    warp.at_warp_barrier &= ~members;
    warp.released |= members;
  }
}

} // namespace sylvite::sim
