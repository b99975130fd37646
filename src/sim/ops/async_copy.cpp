// cp.async. A copy lands at the wait that covers it, and no earlier.
#include "sim/error.h"
#include "sim/ops/memory.h"

#include <algorithm>
#include <cstring>

namespace sylvite::sim {

namespace {

enum : uint32_t { IgnoresByPredicate = FirstPrivateFlag, CountsAsArrival = IgnoresByPredicate << 1 };

uint32_t source_size(Warp &warp, const Instruction &instruction, int lane) {
  if (instruction.has(IgnoresByPredicate)) {
    return has_lane(warp.predicate(instruction.operands[0]), lane) ? 0 : instruction.variant;
  }
  const auto size = static_cast<uint32_t>(warp.operand(instruction, 0)[lane]);
  if (size > instruction.variant) {
    fail(CUDA_ERROR_LAUNCH_FAILED, warp.thread_name(lane), " gives a source size of ", size, " to an async copy of ",
         instruction.variant, " bytes");
  }
  return size;
}

Step start_copy(Warp &warp, const Instruction &instruction, Mask active) {
  const uint32_t size = instruction.variant;
  const Lanes targets = addresses_of(warp, instruction.addresses[0]);
  const Lanes sources = addresses_of(warp, instruction.addresses[1]);
  AccessCounter &counter = warp.block.counter;
  Pointers pointers;
  locate(warp, active, targets, {instruction, Space::Shared, Access::Copy, size}, pointers);
  counter.of_shared(instruction)[SYLVITE_SIM_ASYNC_COPY_BYTES] += uint64_t{size} * std::popcount(active);

  warp.copies.resize(warp_size);
  const Allocation *allocation = nullptr;
  Mask reading = 0;
  for (const int lane : LanesOf(active)) {
    ThreadCopies &thread = warp.copies[lane];
    AsyncCopy &copy = thread.copies.emplace_back(
        AsyncCopy{&instruction, thread.groups + 1, static_cast<uint32_t>(targets[lane]), size, {}});
    if (const uint32_t bytes = source_size(warp, instruction, lane); bytes != 0) {
      allocation = &check_global(warp, lane, sources[lane], bytes, size);
      warp.block.global_races.access(*allocation, warp.thread(lane), sources[lane], {instruction, Access::Read, bytes});
      std::memcpy(copy.data.data(), allocation->data + (sources[lane] - allocation->address), bytes);
      reading |= lane_bit(lane);
    }
  }
  if (allocation) {
    counter.count_global(*allocation, sources, reading, false);
  }
  return Step::Next;
}

/// Lands a thread's copies up to a group, as writes by the given agent.
void land(Block &block, ThreadCopies &thread, int64_t last_group, Agent agent) {
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group <= last_group; ++copy) {
    std::memcpy(block.shared.data(copy->address), copy->data.data(), copy->size);
    block.shared.land(copy->address, copy->size, {copy->instruction, block.ordering.now(), agent, Access::LandedCopy});
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

Step commit(Warp &warp, const Instruction & /*instruction*/, Mask active) {
  warp.copies.resize(warp_size);
  for (const int lane : LanesOf(active)) {
    warp.copies[lane].groups++;
  }
  return Step::Next;
}

Step wait_for_groups(Warp &warp, const Instruction &instruction, Mask active) {
  warp.copies.resize(warp_size);
  for (const int lane : LanesOf(active)) {
    ThreadCopies &thread = warp.copies[lane];
    land(warp.block, thread, int64_t{thread.groups} - instruction.variant, warp.thread(lane));
  }
  return Step::Next;
}

Step wait_for_all(Warp &warp, const Instruction &instruction, Mask active) {
  commit(warp, instruction, active);
  return wait_for_groups(warp, instruction, active);
}

/// Hands a thread's copies over to an mbarrier, so that only who waits for its phase may read them.
Step arrive_on_completion(Warp &warp, const Instruction &instruction, Mask active) {
  warp.copies.resize(warp_size);
  for (const int lane : LanesOf(active)) {
    MBarrier &mbarrier = find_mbarrier(warp, lane, instruction, 0);
    land(warp.block, warp.copies[lane], INT64_MAX, mbarrier.engine());
    mbarrier.gathered().raise(mbarrier.engine(), warp.block.ordering.tick());
    mbarrier.arrive(warp.block, instruction.has(CountsAsArrival) ? 1 : 0);
  }
  return Step::Next;
}

Handler decode_copy(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  const bool bypasses_l1 = decoder.require_any({"ca", "cg"}) == 1;
  decoder.require_any({"shared", "shared::cta"});
  decoder.require("global");
  const bool has_policy = take_cache_hints(decoder);
  instruction.space = Space::Shared;
  decoder.address(0);
  decoder.address(1);
  const uint64_t size = decoder.immediate();
  if (size != 16 && (bypasses_l1 || (size != 4 && size != 8))) {
    decoder.reject(bypasses_l1 ? "it copies 16 bytes" : "it copies 4, 8 or 16 bytes");
  }
  instruction.variant = size;
  if (decoder.operands_left() > (has_policy ? 1 : 0)) {
    instruction.set_if(decoder.next_is_predicate(), IgnoresByPredicate);
    decoder.source(instruction.has(IgnoresByPredicate) ? predicate_type : b32);
  } else {
    decoder.constant_source(size);
  }
  if (has_policy) {
    decoder.skip_operand();
  }
  return start_copy;
}

} // namespace

Handler decode_async_copy(Decoder &decoder) {
  if (decoder.opcode != "cp" || decoder.has("bulk") || !decoder.take("async")) {
    return nullptr;
  }
  decoder.require_target(80);
  if (decoder.take("commit_group")) {
    return commit;
  }
  if (decoder.take("wait_group")) {
    decoder.instruction.variant = decoder.immediate();
    return wait_for_groups;
  }
  if (decoder.take("wait_all")) {
    return wait_for_all;
  }
  if (decoder.take("mbarrier")) {
    decoder.require("arrive");
    decoder.require("b64");
    decoder.take_flag("noinc", CountsAsArrival);
    decoder.instruction.space = decoder.take_space();
    decoder.address(0);
    return arrive_on_completion;
  }
  return decode_copy(decoder);
}

} // namespace sylvite::sim
