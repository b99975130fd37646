// Exchanges among the lanes of a warp: shfl, vote, match, redux, elect. None of them orders memory.
#include "sim/ops/collective.h"

#include "sim/error.h"

namespace sylvite::sim {

namespace {

/// The member mask is the last operand of all these instructions.
const Lanes &member_masks(Warp &warp, const Instruction &instruction) {
  return warp.operand(instruction, instruction.operands.size() - 1);
}

/// Waits until every live member is here, and then calls `Compute` for each lane with its fellow members.
/// That returns the lane's value, and may set its predicate.
template <Value (*Compute)(Warp &, const Instruction &, int lane, Mask members, bool &predicate)>
Step exchange(Warp &warp, const Instruction &instruction, Mask active) {
  std::array<Mask, warp_size> members{};
  for (const int lane : LanesOf(active)) {
    members[lane] = members_of(warp, lane, member_masks(warp, instruction)) & warp.live;
    if ((members[lane] & ~active) != 0) {
      return Step::Retry;
    }
  }
  Lanes results = warp.operand(instruction, 0);
  Mask predicates = 0;
  for (const int lane : LanesOf(active)) {
    bool predicate = false;
    results[lane] = Compute(warp, instruction, lane, members[lane], predicate);
    predicates |= predicate ? lane_bit(lane) : 0;
  }
  warp.operand(instruction, 0) = results;
  warp.set_predicate(instruction.operands[1], active, predicates);
  return Step::Next;
}

Value shuffle(Warp &warp, const Instruction &instruction, int lane, Mask members, bool &in_range) {
  enum { Up, Down, Butterfly, Index };
  const auto b = static_cast<int>(warp.operand(instruction, 3)[lane] % warp_size);
  const Value c = warp.operand(instruction, 4)[lane];
  const auto segment = static_cast<int>(c >> 8 & 31), clamp = static_cast<int>(c & 31);
  const int limit = (lane & segment) | (clamp & ~segment);
  const int sources[] = {lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
  const int wanted = sources[instruction.variant];
  in_range = instruction.variant == Up ? wanted >= limit : wanted <= limit;
  const int source = in_range ? wanted : lane;
  return has_lane(members, source) ? warp.operand(instruction, 2)[source] : poison;
}

Value vote(Warp &warp, const Instruction &instruction, int /*lane*/, Mask members, bool &verdict) {
  enum { All, Any, Uniform };
  const Mask ballot = warp.source_predicate(instruction, 2) & members;
  verdict =
      instruction.variant == Any ? ballot != 0 : ballot == members || (instruction.variant == Uniform && ballot == 0);
  return ballot;
}

Value match(Warp &warp, const Instruction &instruction, int lane, Mask members, bool &all_equal) {
  const Lanes &values = warp.operand(instruction, 2);
  Mask equal = 0;
  for (const int other : LanesOf(members)) {
    equal |= instruction.type.truncate(values[other] ^ values[lane]) == 0 ? lane_bit(other) : 0;
  }
  all_equal = equal == members;
  const bool wants_any = instruction.variant == 0;
  return wants_any || all_equal ? equal : 0;
}

Value reduce(Warp &warp, const Instruction &instruction, int /*lane*/, Mask members, bool & /*predicate*/) {
  const Lanes &values = warp.operand(instruction, 2);
  Value total = values[first_lane(members)];
  for (const int other : LanesOf(members & (members - 1))) {
    const Value value = values[other];
    const bool is_less = instruction.type.less(value, total);
    const Value totals[] = {total + value, is_less ? value : total, is_less ? total : value,
                            total & value, total | value,           total ^ value};
    total = totals[instruction.variant];
  }
  return total;
}

Value elect(Warp & /*warp*/, const Instruction & /*instruction*/, int lane, Mask members, bool &is_leader) {
  is_leader = lane == first_lane(members);
  return first_lane(members);
}

Step read_active_mask(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    warp.operand(instruction, 0)[lane] = active;
  }
  return Step::Next;
}

Handler decode_exchange(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  if (decoder.opcode == "shfl") {
    instruction.variant = decoder.require_any({"up", "down", "bfly", "idx"});
    decoder.result_and_predicate(decoder.take_type("b32"));
    decoder.sources(b32, 3);
    return exchange<shuffle>;
  }
  if (decoder.opcode == "vote") {
    instruction.variant = decoder.require_any({"all", "any", "uni", "ballot"});
    const Type type = decoder.take_type(instruction.variant == 3 ? "b32" : "pred");
    decoder.result_and_predicate(type);
    if (type == predicate_type) {
      std::swap(instruction.operands[0], instruction.operands[1]);
    }
    decoder.source(predicate_type);
    return exchange<vote>;
  }
  if (decoder.opcode == "match") {
    instruction.variant = decoder.require_any({"any", "all"});
    instruction.type = decoder.take_type("b32 b64");
    decoder.result_and_predicate(b32);
    decoder.source(instruction.type);
    return exchange<match>;
  }
  if (decoder.opcode == "redux") {
    decoder.require_target(80);
    instruction.variant = decoder.require_any({"add", "min", "max", "and", "or", "xor"});
    instruction.type = decoder.take_type("u32 s32 b32");
    decoder.result_and_predicate(b32);
    decoder.source(b32);
    return exchange<reduce>;
  }
  decoder.require_target(90);
  decoder.result_and_predicate(b32);
  return exchange<elect>;
}

} // namespace

void require_aligned(Decoder &decoder) {
  decoder.require("sync");
  decoder.require("aligned");
  decoder.instruction.flags |= Collective;
}

bool has_whole_warp(const Warp &warp, Mask active) {
  if (warp.live != all_lanes) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "an aligned instruction needs all 32 threads of a warp, but only ",
         std::popcount(warp.live), " of those with ", warp.thread_name(first_lane(active)), " are running");
  }
  return active == all_lanes;
}

Mask members_of(const Warp &warp, int lane, const Lanes &member_masks) {
  const auto members = static_cast<Mask>(member_masks[lane]);
  if (!has_lane(members, lane)) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, warp.thread_name(lane), " is not in its own member mask, ", hex(members));
  }
  return members;
}

Handler decode_collective(Decoder &decoder) {
  const std::string_view opcode = decoder.opcode;
  if (opcode == "activemask") {
    decoder.result(decoder.take_type("b32"));
    return read_active_mask;
  }
  if (opcode != "shfl" && opcode != "vote" && opcode != "match" && opcode != "redux" && opcode != "elect") {
    return nullptr;
  }
  decoder.require("sync");
  decoder.instruction.flags |= Collective;
  const Handler handler = decode_exchange(decoder);
  decoder.source(b32);
  return handler;
}

} // namespace sylvite::sim
