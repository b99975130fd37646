// wgmma. Each warp computes its 16 rows when it issues the instruction. Until the wait that covers it, its registers
// are off limits, and its warpgroup's engine counts as still reading its shared memory.
#include "sim/error.h"
#include "sim/exec/memory_access.h"
#include "sim/ops/collective.h"
#include "sim/ops/fragments.h"
#include "sim/tensor_map.h"

#include <algorithm>
#include <cstring>

namespace sylvite::sim {

namespace {

enum : uint32_t {
  AInRegisters = FirstPrivateFlag,
  TransposedA = AInRegisters << 1,
  TransposedB = AInRegisters << 2,
  NegatedProduct = AInRegisters << 3,
};

constexpr uint32_t rows_per_warp = 16, depth_bytes = 32, piece_bytes = 16;

/// Where an operand lies in shared memory. A line is a run of bytes that are adjacent, but for the swizzle: along k
/// normally, along m or n if the operand is transposed. Lines come in groups of eight.
class Descriptor {
public:
  explicit Descriptor(Value bits)
      : start_(field(bits, 0)), leading_(field(bits, 16)), stride_(field(bits, 32)),
        swizzle_(bits >> 62 == 0 ? 0 : 256 >> (bits >> 62)) {}

  uint32_t address(uint32_t line, uint32_t byte, bool is_transposed) const {
    const uint32_t span = std::max(swizzle_, piece_bytes);
    const bool swaps_strides = is_transposed && swizzle_ == 0;
    const uint32_t between_groups = swaps_strides ? leading_ : stride_;
    const uint32_t between_spans = swaps_strides ? stride_ : leading_;
    return swizzled(start_ + line / 8 * between_groups + line % 8 * span + byte / span * between_spans + byte % span,
                    swizzle_);
  }

private:
  static uint32_t field(Value bits, int position) { return (bits >> position & 0x3fff) << 4; }

  uint32_t start_, leading_, stride_, swizzle_;
};

Descriptor read_descriptor(Warp &warp, const Instruction &instruction, size_t position) {
  const Lanes &lanes = warp.operand(instruction, position);
  if (std::count(lanes.begin(), lanes.end(), lanes[0]) != warp_size) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "the threads of the warp of ", warp.thread_name(0),
         " give wgmma different descriptors");
  }
  if ((lanes[0] >> 49 & 7) != 0) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator cannot run a wgmma whose descriptor has a base offset");
  }
  return Descriptor(lanes[0]);
}

/// Reads `count` rows of A or columns of B, from `first` on, and calls put(row or column, k, value).
template <class Put>
void read_operand(Warp &warp, const Descriptor &descriptor, Type type, bool is_transposed, uint32_t first,
                  uint32_t count, const Record &read, const Put &put) {
  const uint32_t size = type.bytes(), depth = depth_bytes / size, per_piece = piece_bytes / size;
  const uint32_t lines = is_transposed ? depth : count, length = is_transposed ? count : depth;
  for (uint32_t line = 0; line < lines; line++) {
    for (uint32_t along = 0; along < length; along += per_piece) {
      const uint32_t address = is_transposed ? descriptor.address(line, (first + along) * size, true)
                                             : descriptor.address(first + line, along * size, false);
      check_shared(warp, 0, address, piece_bytes, piece_bytes);
      warp.block.shared.engine_read(warp.thread(0), address, read);
      std::array<uint32_t, 4> words{};
      std::memcpy(words.data(), warp.block.shared.data(address), piece_bytes);
      for (uint32_t i = 0; i < per_piece; i++) {
        const double value = element_value(type, words[i * size / 4] >> (i * type.bits % 32));
        put(is_transposed ? along + i : line, is_transposed ? line : along + i, value);
      }
    }
  }
}

bool has_whole_warpgroup(const Warp &warp, Mask active) {
  if ((warp.index / warps_per_group + 1) * warps_per_group * warp_size > warp.block.launch.thread_count()) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "wgmma needs a warpgroup of 128 threads, but that of ",
         warp.thread_name(first_lane(active)), " is incomplete");
  }
  return has_whole_warp(warp, active);
}

void reserve_registers(Warp &warp, const Instruction &instruction) {
  WgmmaQueue &queue = warp.wgmma;
  queue.registers.resize(warp.registers.size());
  const size_t count = instruction.result_count + (instruction.has(AInRegisters) ? 4 : 0);
  for (size_t i = 0; i < count; i++) {
    WgmmaQueue::Use &use = queue.registers[instruction.operands[i]];
    (i < instruction.result_count ? use.written_until : use.read_until) = queue.issued;
    use.instruction = &instruction;
  }
}

Step multiply_async(Warp &warp, const Instruction &instruction, Mask active) {
  if (!has_whole_warpgroup(warp, active)) {
    return Step::Retry;
  }
  if (!warp.wgmma.is_fenced) {
    fail(CUDA_ERROR_LAUNCH_FAILED, "missing wgmma.fence: ", warp.thread_name(0), " starts its first wgmma without one");
  }
  const uint32_t n = instruction.variant, k = depth_bytes / instruction.source_type.bytes();
  const size_t b_position = instruction.operands.size() - 2;
  const Record read{&instruction, ++warp.wgmma.issued, warp.block.wgmma_engines[warp.index / warps_per_group],
                    Access::WgmmaRead};
  Matrix a(rows_per_warp, k), b(k, n);
  if (instruction.has(AInRegisters)) {
    a = read_a({warp, instruction, instruction.result_count, instruction.source_type}, rows_per_warp, k);
  } else {
    read_operand(warp, read_descriptor(warp, instruction, instruction.result_count), instruction.source_type,
                 instruction.has(TransposedA), warp.index % warps_per_group * rows_per_warp, rows_per_warp, read,
                 [&](uint32_t row, uint32_t depth, double value) { a.at(row, depth) = value; });
  }
  const double sign = instruction.has(NegatedProduct) ? -1 : 1;
  read_operand(warp, read_descriptor(warp, instruction, b_position), instruction.second_source_type,
               instruction.has(TransposedB), 0, n, read,
               [&](uint32_t column, uint32_t depth, double value) { b.at(depth, column) = sign * value; });

  const Fragment accumulator{warp, instruction, 0, instruction.type};
  const bool accumulates = has_lane(warp.predicate(instruction.operands.back()), 0);
  Matrix sum = accumulates ? read_accumulator(accumulator, rows_per_warp, n) : Matrix(rows_per_warp, n);
  multiply_add(sum, a, b);
  write_accumulator(accumulator, sum);
  reserve_registers(warp, instruction);
  warp.block.counter.of_kernel()[SYLVITE_SIM_TENSOR_INSTRUCTIONS]++;
  warp.block.note_event();
  return Step::Next;
}

Step fence(Warp &warp, const Instruction & /*instruction*/, Mask active) {
  warp.wgmma.is_fenced = true;
  return has_whole_warpgroup(warp, active) ? Step::Next : Step::Retry;
}

Step commit(Warp &warp, const Instruction & /*instruction*/, Mask active) {
  if (!has_whole_warpgroup(warp, active)) {
    return Step::Retry;
  }
  warp.wgmma.group_ends.push_back(warp.wgmma.issued);
  return Step::Next;
}

/// An operation is complete only when all four warps have done their part of it.
Step wait_for_products(Warp &warp, const Instruction &instruction, Mask active) {
  if (!has_whole_warpgroup(warp, active)) {
    return Step::Retry;
  }
  std::vector<uint32_t> &groups = warp.wgmma.group_ends;
  if (groups.size() <= instruction.variant) {
    return Step::Next;
  }
  const auto kept = groups.end() - instruction.variant;
  const uint32_t last = kept[-1];
  const int group = warp.index / warps_per_group;
  for (int i = 0; i < warps_per_group; i++) {
    if (warp.block.warps[group * warps_per_group + i].wgmma.issued < last) {
      return Step::Retry;
    }
  }
  groups.erase(groups.begin(), kept);
  warp.wgmma.completed = last;
  warp.block.ordering.acquire(warp.threads(active), warp.block.wgmma_engines[group], last);
  return Step::Next;
}

void read_options(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  auto read_choice = [&](int64_t off, int64_t on, uint32_t flag) {
    const auto value = static_cast<int64_t>(decoder.immediate());
    if (value != off && value != on) {
      decoder.reject(text("expected ", off, " or ", on, ", not ", value));
    }
    instruction.flags ^= value == on ? flag : 0;
  };
  if (instruction.source_type.is_float()) {
    read_choice(1, -1, NegatedProduct);
    read_choice(1, -1, NegatedProduct);
  }
  if (instruction.source_type.bits == 16) {
    if (!instruction.has(AInRegisters)) {
      read_choice(0, 1, TransposedA);
    }
    read_choice(0, 1, TransposedB);
  }
}

Handler decode_async_multiply(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  decoder.take_flag("satfinite", Saturate);
  const auto [m, n, k] = take_shape(decoder);
  take_matrix_types(decoder);
  const Type input = instruction.source_type;
  if (m != 64 || k * input.bytes() != depth_bytes || n % (input.is_integer() && n > 24 ? 16 : 8) != 0) {
    decoder.reject("there is no such shape for these types");
  }
  instruction.variant = n;
  instruction.flags |= Wgmma;
  const size_t results = decoder.result_vector(b32);
  const bool has_fragment = decoder.peek() && decoder.peek()->kind == Operand::Vector;
  instruction.set_if(has_fragment, AInRegisters);
  if (results != fragment_registers(rows_per_warp, n, instruction.type) ||
      decoder.source_vector(has_fragment ? b32 : b64) != (has_fragment ? 4 : 1)) {
    decoder.reject("a fragment has the wrong number of registers");
  }
  decoder.source(b64);
  decoder.source(predicate_type);
  read_options(decoder);
  return multiply_async;
}

} // namespace

Handler decode_wgmma(Decoder &decoder) {
  if (decoder.opcode != "wgmma") {
    return nullptr;
  }
  decoder.require_hopper();
  require_aligned(decoder);
  if (decoder.take("fence")) {
    return fence;
  }
  if (decoder.take("commit_group")) {
    return commit;
  }
  if (decoder.take("wait_group")) {
    decoder.instruction.variant = decoder.immediate();
    return wait_for_products;
  }
  decoder.require("mma_async");
  return decode_async_multiply(decoder);
}

} // namespace sylvite::sim
