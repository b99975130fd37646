// ld, st and prefetch.
#include "sim/ops/memory.h"

#include "sim/ops/lanewise.h"

#include <cstring>

namespace sylvite::sim {

namespace {

enum : uint32_t { Noncoherent = FirstPrivateFlag };
constexpr size_t widest_vector_bytes = 32;

void synchronize_all(Warp &warp, Mask active, const Instruction &instruction, const Pointers &pointers, Access access) {
  for (const int lane : LanesOf(active)) {
    synchronize_through(warp, lane, instruction, pointers[lane], access);
  }
}

template <class Element>
Step load(Warp &warp, const Instruction &instruction, Mask active) {
  const size_t count = instruction.result_count;
  const Access access = instruction.has(Strong) ? Access::StrongRead : Access::Read;
  const auto size = static_cast<uint32_t>(count * sizeof(Element));
  Pointers pointers;
  locate(warp, active, addresses_of(warp, instruction.addresses[0]),
         {instruction, instruction.space, access, size, size, nullptr, instruction.has(Noncoherent)}, pointers);
  for (size_t i = 0; i < count; i++) {
    Lanes &result = warp.operand(instruction, i);
    for (const int lane : LanesOf(active)) {
      Element element;
      std::memcpy(&element, pointers[lane] + i * sizeof element, sizeof element);
      result[lane] = static_cast<Value>(static_cast<int64_t>(element));
    }
  }
  if (instruction.has(Strong)) {
    warp.poll();
    synchronize_all(warp, active, instruction, pointers, access);
  }
  return Step::Next;
}

template <class Element>
Step store(Warp &warp, const Instruction &instruction, Mask active) {
  const size_t count = instruction.operands.size();
  const Access access = instruction.has(Strong) ? Access::StrongWrite : Access::Write;
  const auto size = static_cast<uint32_t>(count * sizeof(Element));
  std::array<Element, warp_size * widest_vector_bytes / sizeof(Element)> stored;
  for (size_t i = 0; i < count; i++) {
    const Lanes &values = warp.operand(instruction, i);
    for (const int lane : LanesOf(active)) {
      stored[lane * count + i] = static_cast<Element>(values[lane]);
    }
  }
  const auto *bytes = access == Access::Write ? reinterpret_cast<const uint8_t *>(stored.data()) : nullptr;
  Pointers pointers;
  locate(warp, active, addresses_of(warp, instruction.addresses[0]),
         {instruction, instruction.space, access, size, size, bytes}, pointers);
  for (size_t i = 0; i < count; i++) {
    for (const int lane : LanesOf(active)) {
      std::memcpy(pointers[lane] + i * sizeof(Element), &stored[lane * count + i], sizeof(Element));
    }
  }
  warp.block.note_progress();
  if (instruction.has(Strong)) {
    synchronize_all(warp, active, instruction, pointers, access);
  }
  return Step::Next;
}

Handler decode_load_or_store(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  const bool stores = decoder.opcode == "st";
  decoder.take("weak");
  decoder.take_flag("volatile", Strong);
  instruction.set_if(decoder.take_ordering(), Strong);
  instruction.space = decoder.take_space();
  if (!stores && instruction.space == Space::Global) {
    decoder.take_flag("nc", Noncoherent);
  }
  const bool has_policy = take_cache_hints(decoder);
  const uint32_t width = take_vector_width(decoder);
  const Type type = decoder.take_type("b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64");
  if (width * type.bytes() > 16) {
    decoder.require_target(100);
  }
  if (width * type.bytes() > (instruction.space == Space::Shared ? 16 : widest_vector_bytes)) {
    decoder.reject("the vector is too wide");
  }
  if (stores) {
    decoder.address(0);
  }
  if ((stores ? decoder.source_vector(type) : decoder.result_vector(type)) != width) {
    decoder.reject("its vector has the wrong length");
  }
  if (!stores) {
    decoder.address(0);
  }
  if (has_policy) {
    decoder.skip_operand();
  }
  constexpr Handler handlers[][4] = {{load<uint8_t>, load<uint16_t>, load<uint32_t>, load<uint64_t>},
                                     {load<int8_t>, load<int16_t>, load<int32_t>, load<uint64_t>},
                                     {store<uint8_t>, store<uint16_t>, store<uint32_t>, store<uint64_t>}};
  return handlers[stores ? 2 : type.is_signed() ? 1 : 0][std::countr_zero(type.bytes())];
}

} // namespace

bool take_cache_hints(Decoder &decoder) {
  decoder.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  decoder.take_any({"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  decoder.take_any({"L2::64B", "L2::128B", "L2::256B"});
  return decoder.take("L2::cache_hint");
}

uint32_t take_vector_width(Decoder &decoder) {
  return 1U << (decoder.take_any({"v2", "v4", "v8"}) + 1);
}

void synchronize_through(Warp &warp, int lane, const Instruction &instruction, const uint8_t *location, Access access) {
  Block &block = warp.block;
  const bool is_fenced = block.launch.kernel->has_memory_fence;
  const Threads thread = warp.threads(lane_bit(lane));
  if (access != Access::StrongWrite && (is_fenced || instruction.has(Acquire))) {
    if (const auto found = block.released_at.find(location); found != block.released_at.end()) {
      block.ordering.acquire(thread, found->second);
    }
  }
  if (access != Access::StrongRead && (is_fenced || instruction.has(Release))) {
    block.ordering.release(thread, block.released_at[location]);
  }
}

Handler decode_memory(Decoder &decoder) {
  if (decoder.opcode == "ld" || decoder.opcode == "ldu" || decoder.opcode == "st") {
    return decode_load_or_store(decoder);
  }
  if (decoder.opcode == "prefetch") { // It never faults, and there is no cache to fill.
    decoder.instruction.space = decoder.take_space();
    decoder.require_any({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
    decoder.address(0);
    return do_nothing;
  }
  return nullptr;
}

} // namespace sylvite::sim
