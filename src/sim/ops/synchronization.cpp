// Barriers, fences, and the instructions that stop, pause or resize a warp.
#include "sim/error.h"
#include "sim/ops/collective.h"
#include "sim/ops/lanewise.h"

#include <algorithm>

namespace sylvite::sim {

namespace {

Step block_barrier(Warp &warp, const Instruction &instruction, Mask active) {
  const int lane = first_lane(active);
  const auto id = static_cast<uint32_t>(warp.operand(instruction, instruction.result_count)[lane]);
  const auto count = static_cast<uint32_t>(warp.operand(instruction, instruction.result_count + 1)[lane]);
  if (id >= warp.block.barriers.size()) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, warp.thread_name(lane), " names barrier ", id, ", but the last is 15");
  }
  if (count % warp_size != 0 || count > warp.block.warps.size() * warp_size ||
      (count == 0 && !instruction.has(WholeBlock))) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, warp.thread_name(lane), " expects ", count, " threads at barrier ", id,
         ", but that must be a multiple of 32 within the block's ", warp.block.launch.thread_count());
  }
  warp.block.barriers[id].arrive(warp, active, instruction, id, count);
  return static_cast<BarrierAction>(instruction.variant) == BarrierAction::Arrive ? Step::Next : Step::Park;
}

Step warp_barrier(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    warp.warp_barrier_members[lane] = members_of(warp, lane, warp.operand(instruction, 0));
  }
  warp.at_warp_barrier |= active;
  complete_warp_barriers(warp);
  return Step::Park;
}

Handler decode_barrier(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  if (decoder.take("warp")) {
    decoder.require("sync");
    decoder.source(b32);
    return warp_barrier;
  }
  if (decoder.has("cluster")) {
    decoder.reject("the simulator has no clusters");
  }
  decoder.take("cta");
  instruction.set_if(decoder.opcode == "bar" || decoder.take("aligned"), Aligned);
  instruction.variant = decoder.require_any({"sync", "arrive", "red"});
  const bool reduces = static_cast<BarrierAction>(instruction.variant) == BarrierAction::Count;
  if (reduces) {
    const int reduction = decoder.require_any({"popc", "and", "or"});
    instruction.variant += reduction;
    decoder.result(decoder.take_type(reduction == 0 ? "u32" : "pred"));
  }
  decoder.source(b32);
  if (decoder.operands_left() > (reduces ? 1 : 0)) {
    decoder.source(b32);
  } else {
    decoder.constant_source(0);
    instruction.flags |= WholeBlock;
  }
  if (reduces) {
    decoder.source(predicate_type);
  }
  return block_barrier;
}

Step fence_async_proxy(Warp &warp, const Instruction & /*instruction*/, Mask active) {
  warp.block.ordering.fence_async_proxy(warp.threads(active));
  return Step::Next;
}

Handler decode_fence(Decoder &decoder) {
  if (decoder.take("proxy")) {
    decoder.require_target(90);
    decoder.require("async");
    return decoder.take_space() == Space::Global ? do_nothing : fence_async_proxy;
  }
  if (decoder.take("mbarrier_init")) { // It publishes to the other blocks of a cluster, and there are none.
    decoder.require_target(90);
    decoder.require("release");
    decoder.require("cluster");
    return do_nothing;
  }
  decoder.take("sc");
  decoder.take("gl");
  decoder.take_ordering();
  decoder.kernel().has_memory_fence = true;
  return do_nothing;
}

/// The registers that each thread starts with. ptxas sets that by the kernel's bounds when it sees setmaxnreg.
uint32_t initial_registers(const Kernel &kernel) {
  const Function &function = *kernel.function;
  if (function.max_registers != 0) {
    return function.max_registers;
  }
  const uint32_t threads = max_threads_per_block(kernel) * std::max(function.min_blocks, 1U);
  return std::min(Device::registers_per_block / threads, 255U) / 8 * 8;
}

/// A warp that wants more registers waits until others have given them up. The ISA does not promise that a warp gives
/// its own up by exiting.
Step set_register_limit(Warp &warp, const Instruction &instruction, Mask active) {
  if (!has_whole_warp(warp, active)) {
    return Step::Retry;
  }
  const uint32_t initial = initial_registers(*warp.block.launch.kernel), wanted = instruction.variant;
  auto limit_of = [&](const Warp &any) { return any.register_limit != 0 ? any.register_limit : initial; };
  const bool increases = instruction.has(Acquire);
  if (increases ? wanted < limit_of(warp) : wanted > limit_of(warp)) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "setmaxnreg cannot ", increases ? "raise" : "lower", " the ", limit_of(warp),
         " registers of ", warp.thread_name(0), " to ", wanted);
  }
  size_t total = 0;
  for (const Warp &other : warp.block.warps) {
    total += &other == &warp ? wanted : limit_of(other);
  }
  if (total > initial * warp.block.warps.size()) {
    return Step::Retry;
  }
  warp.register_limit = wanted;
  warp.block.note_event();
  return Step::Next;
}

Step trap(Warp &warp, const Instruction & /*instruction*/, Mask active) {
  fail(CUDA_ERROR_LAUNCH_FAILED, warp.thread_name(first_lane(active)), " executed a trap");
}

} // namespace

Handler decode_synchronization(Decoder &decoder) {
  const std::string_view opcode = decoder.opcode;
  if (opcode == "bar" || opcode == "barrier") {
    return decode_barrier(decoder);
  }
  if (opcode == "fence" || opcode == "membar") {
    return decode_fence(decoder);
  }
  if (opcode == "setmaxnreg") {
    decoder.require_exact_target(90);
    require_aligned(decoder);
    decoder.instruction.flags |= decoder.require_any({"inc", "dec"}) == 0 ? Acquire : Release;
    decoder.require("u32");
    const uint64_t count = decoder.immediate();
    if (count < 24 || count > 256 || count % 8 != 0) {
      decoder.reject("the count must be a multiple of 8 from 24 to 256");
    }
    decoder.instruction.variant = count;
    return set_register_limit;
  }
  if (opcode == "nanosleep") { // It may sleep for no time at all.
    decoder.source(decoder.take_type("u32"));
    return do_nothing;
  }
  return opcode == "trap" ? trap : nullptr;
}

} // namespace sylvite::sim
