// The mbarrier instructions.
#include "sim/error.h"
#include "sim/exec/memory_access.h"
#include "sim/ops/decoder.h"

namespace sylvite::sim {

namespace {

enum : uint32_t { ExpectsBytes = FirstPrivateFlag, ByParity = ExpectsBytes << 1 };

/// A failed wait counts for this many polls, so that a deadlock among waits is given up on quickly.
constexpr uint32_t failed_wait_weight = 1024;

int64_t count_operand(Warp &warp, const Instruction &instruction, int lane) {
  return static_cast<uint32_t>(warp.operand(instruction, instruction.result_count)[lane]);
}

/// Claims the object's eight bytes, as a write that must not race.
uint32_t overwrite(Warp &warp, const Instruction &instruction, int lane) {
  Lanes addresses;
  addresses[lane] = shared_address(warp, lane, instruction, 0, 8, 8);
  warp.block.shared.access(warp.threads(lane_bit(lane)), addresses, 8, Access::Write, instruction);
  return static_cast<uint32_t>(addresses[lane]);
}

Step initialize(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    const int64_t count = count_operand(warp, instruction, lane);
    if (count < 1 || count > MBarrier::max_count) {
      fail(CUDA_ERROR_LAUNCH_FAILED, warp.thread_name(lane), " gives an mbarrier a count of ", count,
           ", but that must be from 1 to ", MBarrier::max_count);
    }
    const uint32_t address = overwrite(warp, instruction, lane);
    warp.block.mbarriers.insert_or_assign(address, MBarrier(count, warp.block.ordering.new_engine()));
  }
  return Step::Next;
}

Step invalidate(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    find_mbarrier(warp, lane, instruction, 0);
    warp.block.mbarriers.erase(overwrite(warp, instruction, lane));
  }
  return Step::Next;
}

Step arrive(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    MBarrier &mbarrier = find_mbarrier(warp, lane, instruction, 0);
    const int64_t count = count_operand(warp, instruction, lane);
    warp.operand(instruction, 0)[lane] = mbarrier.phase();
    if (instruction.has(Release)) {
      warp.block.ordering.release(warp.threads(lane_bit(lane)), mbarrier.gathered());
    }
    if (instruction.has(ExpectsBytes)) {
      mbarrier.expect_bytes(warp.block, count);
    }
    mbarrier.arrive(warp.block, instruction.has(ExpectsBytes) ? 1 : count);
  }
  return Step::Next;
}

Step count_bytes(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    const int64_t bytes = count_operand(warp, instruction, lane);
    find_mbarrier(warp, lane, instruction, 0).expect_bytes(warp.block, instruction.has(ExpectsBytes) ? bytes : -bytes);
  }
  return Step::Next;
}

/// Waits for as long as anything else in the block can move, and only then gives up.
Step wait(Warp &warp, const Instruction &instruction, Mask active) {
  std::array<const MBarrier *, warp_size> mbarriers{};
  Mask done = 0;
  for (const int lane : LanesOf(active)) {
    mbarriers[lane] = &find_mbarrier(warp, lane, instruction, 0);
    const Value phase = warp.operand(instruction, 1)[lane];
    if (instruction.has(ByParity) && b32.truncate(phase) > 1) {
      fail(CUDA_ERROR_LAUNCH_FAILED, warp.thread_name(lane), " waits for parity ", b32.truncate(phase),
           ", but that must be 0 or 1");
    }
    done |= (mbarriers[lane]->phase() ^ phase) % 2 != 0 ? lane_bit(lane) : 0;
  }
  if (done == 0 && !warp.block.waits_time_out) {
    return Step::Retry;
  }
  if (done != active) {
    warp.poll(failed_wait_weight);
  }
  for (Mask rest = instruction.has(Acquire) ? done : 0; rest != 0;) {
    const MBarrier *mbarrier = mbarriers[first_lane(rest)];
    Mask same = 0;
    for (const int lane : LanesOf(rest)) {
      same |= mbarriers[lane] == mbarrier ? lane_bit(lane) : 0;
    }
    warp.block.ordering.acquire(warp.threads(same), mbarrier->published());
    rest &= ~same;
  }
  warp.set_predicate(instruction.operands[0], active, done);
  return Step::Next;
}

Handler decode_arrive(Decoder &decoder, bool has_ordering) {
  decoder.instruction.set_if(!has_ordering, Release);
  decoder.take_flag("expect_tx", ExpectsBytes);
  decoder.result(b64);
  decoder.address(0);
  if (decoder.operands_left() != 0 || decoder.instruction.has(ExpectsBytes)) {
    decoder.require_target(90);
    decoder.source(b32);
  } else {
    decoder.constant_source(1);
  }
  return arrive;
}

Handler decode_wait(Decoder &decoder, bool has_ordering, bool may_suspend) {
  decoder.require_target(may_suspend ? 90 : 80);
  decoder.instruction.flags |= Collective;
  decoder.instruction.set_if(!has_ordering, Acquire);
  decoder.take_flag("parity", ByParity);
  decoder.result(predicate_type);
  decoder.address(0);
  decoder.source(decoder.instruction.has(ByParity) ? b32 : b64);
  if (may_suspend && decoder.operands_left() != 0) {
    decoder.source(b32); // A hint of how long to wait.
  }
  return wait;
}

} // namespace

Handler decode_mbarrier(Decoder &decoder) {
  if (decoder.opcode != "mbarrier") {
    return nullptr;
  }
  enum { Arrive, TestWait, TryWait, Initialize, Invalidate, Expect, Complete };
  const int operation =
      decoder.require_any({"arrive", "test_wait", "try_wait", "init", "inval", "expect_tx", "complete_tx"});
  decoder.require_target(operation >= Expect ? 90 : 80);
  decoder.require("b64");
  decoder.instruction.space = decoder.take_space();
  const bool has_ordering = decoder.take_ordering();
  if (operation == Arrive) {
    return decode_arrive(decoder, has_ordering);
  }
  if (operation == TestWait || operation == TryWait) {
    return decode_wait(decoder, has_ordering, operation == TryWait);
  }
  decoder.address(0);
  if (operation == Invalidate) {
    return invalidate;
  }
  decoder.source(b32);
  decoder.instruction.set_if(operation == Expect, ExpectsBytes);
  return operation == Initialize ? initialize : count_bytes;
}

} // namespace sylvite::sim
