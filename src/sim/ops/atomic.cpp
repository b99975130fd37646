// atom and red.
#include "sim/ops/float_operands.h"
#include "sim/ops/memory.h"

#include <cstring>

namespace sylvite::sim {

namespace {

enum Operation : uint32_t { Add, Min, Max, And, Or, Xor, Increment, Decrement, Exchange, CompareAndSwap };

Value combine_floats(const Instruction &instruction, Value old, Value operand, bool flushes) {
  const Type type = instruction.type;
  const FloatFormat format = type.format();
  auto flushed = [&](Value bits) { return flushes ? format.flushed(bits) : bits; };
  Value result = 0;
  for (int shift = 0; shift < type.bits * type.count; shift += type.bits) {
    const double a = decode_float(format, flushed(old >> shift)), b = decode_float(format, flushed(operand >> shift));
    const double value = instruction.variant == Add ? a + b : min_or_max(a, b, instruction.variant == Max);
    result |= flushed(encode_float(format, value)) << shift;
  }
  return result;
}

Value combine_integers(const Instruction &instruction, Value old, Value operand, Value replacement) {
  const Type type = instruction.type;
  operand = type.truncate(operand);
  switch (instruction.variant) {
  case Add:
    return old + operand;
  case Min:
    return type.less(operand, old) ? operand : old;
  case Max:
    return type.less(old, operand) ? operand : old;
  case And:
    return old & operand;
  case Or:
    return old | operand;
  case Xor:
    return old ^ operand;
  case Increment:
    return old >= operand ? 0 : old + 1;
  case Decrement:
    return old == 0 || old > operand ? operand : old - 1;
  case Exchange:
    return operand;
  default:
    return old == operand ? replacement : old;
  }
}

Step update(Warp &warp, const Instruction &instruction, Mask active) {
  const Type type = instruction.type;
  const size_t results = instruction.result_count;
  const size_t width = instruction.variant == CompareAndSwap ? 1 : instruction.operands.size() - results;
  const Lanes addresses = addresses_of(warp, instruction.addresses[0]);
  const bool overwrites = instruction.variant == Exchange && (results == 0 || instruction.operands[0] == sink_slot);
  const Access access = overwrites ? Access::StrongWrite : Access::Update;
  Pointers pointers;
  locate(warp, active, addresses, {instruction, instruction.space, access, static_cast<uint32_t>(width * type.bytes())},
         pointers);
  warp.poll();
  for (const int lane : LanesOf(active)) {
    const Space space = instruction.space == Space::Generic ? space_of(addresses[lane]) : instruction.space;
    for (size_t i = 0; i < width; i++) {
      uint8_t *location = pointers[lane] + i * type.bytes();
      const Value operand = warp.operand(instruction, results + i)[lane];
      const Value replacement = warp.operand(instruction, instruction.operands.size() - 1)[lane];
      Value old = 0;
      std::memcpy(&old, location, type.bytes());
      const Value updated = type.is_float()
                                ? combine_floats(instruction, old, operand, type == f32 && space == Space::Global)
                                : combine_integers(instruction, old, operand, replacement);
      if (std::memcmp(location, &updated, type.bytes()) != 0) {
        std::memcpy(location, &updated, type.bytes());
        warp.block.note_progress();
      }
      if (results != 0) {
        warp.operand(instruction, i)[lane] = old;
      }
    }
    synchronize_through(warp, lane, instruction, pointers[lane], access);
  }
  return Step::Next;
}

/// LLVM starts a compare-and-swap loop with a plain load, whose value is only a first guess. That is no race.
void excuse_first_guess(Decoder &decoder) {
  constexpr size_t reach = 32;
  std::vector<Instruction> &code = decoder.kernel().code;
  for (size_t back = 1; back <= std::min(reach, code.size()); back++) {
    Instruction &earlier = code[code.size() - back];
    if (earlier.site != 0 && earlier.addresses[0] == decoder.instruction.addresses[0]) {
      earlier.set_if(earlier.result_count == earlier.operands.size(), Strong);
      return;
    }
  }
}

} // namespace

Handler decode_atomic(Decoder &decoder) {
  if (decoder.opcode != "atom" && decoder.opcode != "red") {
    return nullptr;
  }
  Instruction &instruction = decoder.instruction;
  decoder.take_ordering();
  decoder.take("noftz");
  instruction.space = decoder.take_space();
  instruction.variant = decoder.require_any({"add", "min", "max", "and", "or", "xor", "inc", "dec", "exch", "cas"});
  const bool has_policy = take_cache_hints(decoder);
  const uint32_t width = take_vector_width(decoder);
  const Type type = instruction.type =
      decoder.take_type(width > 1                    ? "f32 f16 f16x2 bf16 bf16x2"
                        : instruction.variant == Add ? "u32 s32 u64 s64 f32 f64 f16 f16x2 bf16 bf16x2"
                        : instruction.variant <= Max ? "u32 s32 u64 s64"
                                                     : "b16 b32 b64 u32 s32 u64 s64");
  if (width > 1 || type.kind == Type::BFloat) {
    decoder.require_target(90);
  }
  const bool results_fit = decoder.opcode == "red" || decoder.result_vector(type) == width;
  decoder.address(0);
  if (decoder.source_vector(type) != width || !results_fit || width * type.bytes() > 16 ||
      (width > 1 && instruction.variant > Max)) {
    decoder.reject("its vector has the wrong length");
  }
  if (instruction.variant == CompareAndSwap) {
    decoder.source(type);
    excuse_first_guess(decoder);
  }
  if (has_policy) {
    decoder.skip_operand();
  }
  return update;
}

} // namespace sylvite::sim
