// mov, selp, and conversions between address spaces.
#include "sim/exec/memory_access.h"
#include "sim/ops/lanewise.h"

namespace sylvite::sim {

namespace {

constexpr std::string_view scalar_types = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";

Step move_predicate(Warp &warp, const Instruction &instruction, Mask active) {
  warp.set_predicate(instruction.operands[0], active, warp.predicate(instruction.operands[1]));
  return Step::Next;
}

Step pack(Warp &warp, const Instruction &instruction, Mask active) {
  const Type part = instruction.source_type;
  for (const int lane : LanesOf(active)) {
    Value whole = 0;
    for (size_t i = 1; i < instruction.operands.size(); i++) {
      whole |= part.truncate(warp.operand(instruction, i)[lane]) << ((i - 1) * part.bits);
    }
    warp.operand(instruction, 0)[lane] = whole;
  }
  return Step::Next;
}

Step unpack(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    const Value whole = warp.operand(instruction, instruction.result_count)[lane];
    for (size_t i = 0; i < instruction.result_count; i++) {
      warp.operand(instruction, i)[lane] = whole >> (i * instruction.source_type.bits);
    }
  }
  return Step::Next;
}

/// The type of the parts, if the next operand is a vector that makes up a whole.
Type part_type(const Decoder &decoder, Type whole) {
  const Operand *operand = decoder.peek();
  const size_t parts = operand && operand->kind == Operand::Vector ? operand->items.size() : 1;
  if ((parts != 1 && parts != 2 && parts != 4) || whole.bytes() < parts) {
    decoder.reject("a vector has two or four parts");
  }
  return {whole.kind, static_cast<uint8_t>(whole.bits / parts)};
}

Handler decode_mov(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  if (decoder.has("pred")) {
    uniform_operands(decoder, "pred", 1);
    return move_predicate;
  }
  const Type type = decoder.take_type(scalar_types);
  instruction.source_type = part_type(decoder, type);
  if (decoder.result_vector(instruction.source_type) > 1) {
    decoder.source(type);
    return unpack;
  }
  instruction.source_type = part_type(decoder, type);
  if (decoder.source_vector(instruction.source_type) > 1) {
    return pack;
  }
  instruction.flags |= CopiesRegister;
  return lanewise([](const Instruction &, Value a) { return a; });
}

Step select(Warp &warp, const Instruction &instruction, Mask active) {
  const Mask condition = warp.predicate(instruction.operands[3]);
  Lanes &result = warp.operand(instruction, 0);
  const Lanes &if_true = warp.operand(instruction, 1), &if_false = warp.operand(instruction, 2);
  for (const int lane : LanesOf(active)) {
    result[lane] = has_lane(condition, lane) ? if_true[lane] : if_false[lane];
  }
  return Step::Next;
}

Handler decode_cvta(Decoder &decoder) {
  const bool to_space = decoder.take("to");
  const Space space = decoder.instruction.space = decoder.take_space();
  if (space == Space::Generic) {
    decoder.reject("it needs a state space");
  }
  uniform_operands(decoder, "u64", 1);
  if (space == Space::Global) {
    return lanewise([](const Instruction &, Value a) { return a; });
  }
  if (to_space) {
    return lanewise([](const Instruction &, Value a) { return b32.truncate(a); });
  }
  return lanewise([](const Instruction &i, Value a) { return window_of(i.space) + b32.truncate(a); });
}

Step is_in_space(Warp &warp, const Instruction &instruction, Mask active) {
  Mask result = 0;
  for (const int lane : LanesOf(active)) {
    result |= space_of(warp.operand(instruction, 1)[lane]) == instruction.space ? lane_bit(lane) : 0;
  }
  warp.set_predicate(instruction.operands[0], active, result);
  return Step::Next;
}

} // namespace

Handler decode_move(Decoder &decoder) {
  if (decoder.opcode == "mov") {
    return decode_mov(decoder);
  }
  if (decoder.opcode == "selp") {
    uniform_operands(decoder, scalar_types, 2);
    decoder.source(predicate_type);
    return select;
  }
  if (decoder.opcode == "cvta") {
    return decode_cvta(decoder);
  }
  if (decoder.opcode == "isspacep") {
    decoder.instruction.space = decoder.take_space();
    decoder.result(predicate_type);
    decoder.source(b64);
    return is_in_space;
  }
  return nullptr;
}

} // namespace sylvite::sim
