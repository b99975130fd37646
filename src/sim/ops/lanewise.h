// Makes a handler out of a lambda that computes one lane's result from its sources.
#pragma once

#include "sim/exec/warp.h"
#include "sim/ops/decoder.h"

#include <utility>

namespace sylvite::sim {

constexpr std::string_view integer_types = "u16 u32 u64 s16 s32 s64";

template <class Operation, size_t... Source>
Step run_lanewise(Warp &warp, const Instruction &instruction, Mask active) {
  Value *result = warp.operand(instruction, 0).data();
  const Value *sources[] = {warp.operand(instruction, Source + 1).data()...};
  if (active == all_lanes) {
    for (int lane = 0; lane < warp_size; lane++) {
      result[lane] = Operation{}(instruction, sources[Source][lane]...);
    }
  } else {
    for (const int lane : LanesOf(active)) {
      result[lane] = Operation{}(instruction, sources[Source][lane]...);
    }
  }
  return Step::Next;
}

/// `operation` captures nothing, and takes the instruction and from one to four Values.
template <class Operation>
Handler lanewise(Operation /*operation*/) {
  if constexpr (std::is_invocable_v<Operation, const Instruction &, Value>) {
    return run_lanewise<Operation, 0>;
  } else if constexpr (std::is_invocable_v<Operation, const Instruction &, Value, Value>) {
    return run_lanewise<Operation, 0, 1>;
  } else if constexpr (std::is_invocable_v<Operation, const Instruction &, Value, Value, Value>) {
    return run_lanewise<Operation, 0, 1, 2>;
  } else {
    return run_lanewise<Operation, 0, 1, 2, 3>;
  }
}

/// Reads a type, then a result and some sources of that type.
inline Type uniform_operands(Decoder &decoder, std::string_view allowed_types, int source_count) {
  const Type type = decoder.instruction.type = decoder.take_type(allowed_types);
  decoder.result(type);
  decoder.sources(type, source_count);
  return type;
}

inline Step do_nothing(Warp &, const Instruction &, Mask) {
  return Step::Next;
}

} // namespace sylvite::sim
