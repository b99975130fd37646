// TMA: cp.async.bulk and cp.async.bulk.tensor. A load's bytes arrive at once, but the shadow lets only those threads
// read them that have waited for its mbarrier phase. A store reaches global memory at its wait.
#include "sim/error.h"
#include "sim/ops/lanewise.h"
#include "sim/ops/memory.h"
#include "sim/tensor_map.h"

#include <algorithm>
#include <cstring>

namespace sylvite::sim {

namespace {

enum : uint32_t { IsTensor = FirstPrivateFlag, IsStore = IsTensor << 1, OnlyReads = IsTensor << 2 };
enum : size_t { SharedOperand, GlobalOperand, BarrierOperand };

constexpr uint32_t piece_bytes = 16;

/// Sixteen bytes of shared memory, of which the first `size` lie within the tensor.
struct Piece {
  uint32_t shared;
  uint32_t size;
  const Allocation *allocation;
  Value address;

  uint8_t *global() const { return allocation->data + (address - allocation->address); }
};

struct Transfer {
  std::vector<Piece> pieces;
  TensorMap map;
};

void add_piece(Warp &warp, int lane, Transfer &transfer, uint32_t shared, Value global, uint32_t size) {
  check_shared(warp, lane, shared, piece_bytes, piece_bytes);
  const Allocation *allocation = nullptr;
  if (size != 0) {
    allocation = &check_global(warp, lane, global, size, piece_bytes);
    warp.block.counter.of(*allocation)[SYLVITE_SIM_BULK_COPY_BYTES] += size;
  }
  transfer.pieces.push_back({shared, size, allocation, global});
}

Transfer plan_linear(Warp &warp, const Instruction &instruction, int lane) {
  const auto size = static_cast<uint32_t>(warp.operand(instruction, 0)[lane]);
  if (size % piece_bytes != 0) {
    fail(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access: ", warp.thread_name(lane), " starts a bulk copy of ", size,
         " bytes, which is not a multiple of 16");
  }
  const uint32_t shared = shared_address(warp, lane, instruction, SharedOperand, size, piece_bytes);
  const Value global = address_of(warp, lane, instruction.addresses[GlobalOperand]);
  Transfer transfer;
  for (uint32_t offset = 0; offset < size; offset += piece_bytes) {
    add_piece(warp, lane, transfer, shared + offset, global + offset, piece_bytes);
  }
  return transfer;
}

TensorMap read_tensor_map(Warp &warp, const Instruction &instruction, int lane) {
  const Lanes addresses = addresses_of(warp, instruction.addresses[GlobalOperand]);
  const Space space = space_of(addresses[lane]);
  if (space == Space::Local || space == Space::Shared) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, warp.thread_name(lane), " uses a tensor map in ",
         space == Space::Local ? "local" : "shared",
         " memory; it must be in global or constant memory, or a grid-constant parameter");
  }
  Pointers pointers;
  locate(warp, lane_bit(lane), addresses, {instruction, Space::Generic, Access::Read, sizeof(CUtensorMap), 64},
         pointers);
  TensorMap map;
  std::memcpy(&map, pointers[lane], sizeof map);
  if (map.signature != TensorMap::signature_value) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, warp.thread_name(lane),
         " uses a tensor map that cuTensorMapEncodeTiled did not make");
  }
  if (map.rank != instruction.variant) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, warp.thread_name(lane), " gives ", instruction.variant,
         " coordinates to a tensor map of rank ", map.rank);
  }
  return map;
}

Transfer plan_tensor(Warp &warp, const Instruction &instruction, int lane) {
  Transfer transfer;
  const TensorMap &map = transfer.map = read_tensor_map(warp, instruction, lane);
  std::array<int64_t, TensorMap::max_rank> start{};
  uint32_t rows = 1;
  for (uint32_t d = 0; d < map.rank; d++) {
    start[d] = static_cast<int32_t>(warp.operand(instruction, d)[lane]);
    rows *= d > 0 ? map.box[d] : 1;
    if (start[d] < 0 && instruction.has(IsStore)) {
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, warp.thread_name(lane), " starts a TMA store at the negative coordinate ",
           start[d]);
    }
  }
  const auto element_bytes = static_cast<int64_t>(map.strides[0]);
  if (start[0] * element_bytes % piece_bytes != 0) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "misaligned access: ", warp.thread_name(lane),
         " starts a TMA copy at element ", start[0], " of a row, which is not a multiple of 16 bytes");
  }
  const uint32_t row_bytes = map.box[0] * element_bytes, pitch = std::max<uint32_t>(row_bytes, map.swizzle_bytes);
  const uint32_t shared = shared_address(warp, lane, instruction, SharedOperand, uint64_t{rows} * pitch, 128);
  const int64_t extent_bytes = (int64_t{map.last_index[0]} + 1) * element_bytes;
  if (instruction.has(IsStore) && extent_bytes % piece_bytes != 0 && start[0] * element_bytes < extent_bytes &&
      extent_bytes < start[0] * element_bytes + row_bytes) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds access: ", warp.thread_name(lane),
         " starts a TMA store over the end of rows of ", extent_bytes,
         " bytes, but the hardware clips exactly only at a multiple of 16");
  }
  for (uint32_t row = 0; row < rows; row++) {
    Value global = map.address;
    bool is_inside = true;
    for (uint32_t d = 1, rest = row; d < map.rank; rest /= map.box[d++]) {
      const int64_t index = start[d] + int64_t{rest % map.box[d]} * map.steps[d];
      is_inside &= index >= 0 && index <= map.last_index[d];
      global += index * map.strides[d];
    }
    for (uint32_t offset = 0; offset < row_bytes; offset += piece_bytes) {
      const int64_t x = start[0] * element_bytes + offset;
      const int64_t size = is_inside && x >= 0 ? std::clamp<int64_t>(extent_bytes - x, 0, piece_bytes) : 0;
      add_piece(warp, lane, transfer, swizzled(shared + row * pitch + offset, map.swizzle_bytes), global + x, size);
    }
  }
  return transfer;
}

void fill_piece(uint8_t *to, const Piece &piece, const TensorMap &map) {
  std::array<uint32_t, 4> words{};
  words.fill(map.fills_with_nan ? 0x7ff77ff7 : 0);
  if (piece.size != 0) {
    std::memcpy(words.data(), piece.global(), piece.size);
  }
  for (uint32_t i = 0; map.rounds_to_tf32 && i < piece.size / 4; i++) {
    words[i] = encode_float(tfloat_format, as_single(words[i]))
               << (single_format.fraction_bits - tfloat_format.fraction_bits);
  }
  std::memcpy(to, words.data(), piece_bytes);
}

void load(Warp &warp, const Instruction &instruction, int lane, const Transfer &transfer) {
  Block &block = warp.block;
  MBarrier &mbarrier = find_mbarrier(warp, lane, instruction, BarrierOperand);
  const Record write{&instruction, block.ordering.tick(), mbarrier.engine(), Access::BulkWrite};
  for (const Piece &piece : transfer.pieces) {
    block.shared.engine_write(warp.thread(lane), piece.shared, write);
    if (piece.size != 0) {
      block.global_races.access(*piece.allocation, warp.thread(lane), piece.address,
                                {.instruction = instruction,
                                 .access = Access::Read,
                                 .size = piece.size,
                                 .engine = write.agent,
                                 .engine_time = write.time});
    }
    fill_piece(block.shared.data(piece.shared), piece, transfer.map);
  }
  mbarrier.gathered().raise(mbarrier.engine(), write.time);
  mbarrier.expect_bytes(block, -static_cast<int64_t>(transfer.pieces.size() * piece_bytes));
}

void store(Warp &warp, const Instruction &instruction, int lane, const Transfer &transfer) {
  Block &block = warp.block;
  warp.copies.resize(warp_size);
  ThreadCopies &thread = warp.copies[lane];
  if (thread.bulk_engine == 0) {
    thread.bulk_engine = block.ordering.new_engine();
    thread.landing_engine = block.ordering.new_engine();
  }
  thread.last_store = &instruction;
  thread.last_store_group = thread.bulk_groups + 1;
  const Record read{&instruction, thread.last_store_group, thread.bulk_engine, Access::BulkRead};
  for (const Piece &piece : transfer.pieces) {
    if (piece.size != 0) {
      block.shared.engine_read(warp.thread(lane), piece.shared, read);
      BulkStore &pending = thread.stores.emplace_back(BulkStore{read.time, piece.global(), {}});
      std::memcpy(pending.data.data(), block.shared.data(piece.shared), piece_bytes);
      block.global_races.access(*piece.allocation, warp.thread(lane), piece.address,
                                {.instruction = instruction,
                                 .access = Access::Write,
                                 .size = piece_bytes,
                                 .stored = pending.data.data(),
                                 .engine = thread.landing_engine,
                                 .engine_time = read.time});
    }
  }
}

Step start_bulk_copy(Warp &warp, const Instruction &instruction, Mask active) {
  for (const int lane : LanesOf(active)) {
    const Transfer transfer = (instruction.has(IsTensor) ? plan_tensor : plan_linear)(warp, instruction, lane);
    (instruction.has(IsStore) ? store : load)(warp, instruction, lane, transfer);
  }
  return Step::Next;
}

Step commit_bulk_group(Warp &warp, const Instruction & /*instruction*/, Mask active) {
  warp.copies.resize(warp_size);
  for (const int lane : LanesOf(active)) {
    warp.copies[lane].bulk_groups++;
  }
  return Step::Next;
}

Step wait_for_bulk_groups(Warp &warp, const Instruction &instruction, Mask active) {
  warp.copies.resize(warp_size);
  for (const int lane : LanesOf(active)) {
    ThreadCopies &thread = warp.copies[lane];
    if (thread.bulk_engine == 0 || thread.bulk_groups <= instruction.variant) {
      continue;
    }
    const uint32_t done = thread.bulk_groups - instruction.variant;
    thread.bulk_groups_read = std::max(thread.bulk_groups_read, done);
    warp.block.ordering.acquire(warp.threads(lane_bit(lane)), thread.bulk_engine, done);
    if (!instruction.has(OnlyReads)) {
      thread.land_stores(done);
      warp.block.ordering.acquire(warp.threads(lane_bit(lane)), thread.landing_engine, done);
    }
  }
  return Step::Next;
}

Handler decode_transfer(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  if (decoder.has("multicast::cluster")) {
    decoder.reject("the simulator has no clusters");
  }
  const bool is_tensor = decoder.take("tensor");
  if (is_tensor) {
    instruction.variant = decoder.require_any({"1d", "2d", "3d", "4d", "5d"}) + 1;
    decoder.take("tile");
  }
  const bool stores = decoder.require_any({"mbarrier::complete_tx::bytes", "bulk_group"}) == 1;
  instruction.set_if(is_tensor, IsTensor);
  instruction.set_if(stores, IsStore);
  decoder.kernel().has_bulk_loads |= !stores;
  const Space to = decoder.take_space(), from = decoder.take_space();
  if ((stores ? from : to) != Space::Shared || (stores ? to : from) != Space::Global) {
    decoder.reject("a load into shared memory completes on an mbarrier, and a store to global memory in a bulk group");
  }
  const bool has_policy = decoder.take("L2::cache_hint");
  for (const size_t operand : {stores ? GlobalOperand : SharedOperand, stores ? SharedOperand : GlobalOperand}) {
    const bool is_map = is_tensor && operand == GlobalOperand;
    instruction.space = is_map ? Space::Generic : Space::Shared;
    if (decoder.address(operand, is_map) != (is_map ? instruction.variant : 0)) {
      decoder.reject("it has the wrong number of coordinates");
    }
  }
  instruction.space = Space::Shared;
  if (!is_tensor) {
    decoder.source(b32);
  }
  if (!stores) {
    decoder.address(BarrierOperand);
  }
  if (has_policy) {
    decoder.skip_operand();
  }
  return start_bulk_copy;
}

} // namespace

Handler decode_bulk_copy(Decoder &decoder) {
  if (decoder.opcode != "cp" || decoder.has("reduce") || decoder.has("prefetch") || !decoder.take("bulk")) {
    return nullptr;
  }
  decoder.require("async");
  decoder.require_target(90);
  if (decoder.take("commit_group")) {
    return commit_bulk_group;
  }
  if (decoder.take("wait_group")) {
    decoder.take_flag("read", OnlyReads);
    decoder.instruction.variant = decoder.immediate();
    return wait_for_bulk_groups;
  }
  return decode_transfer(decoder);
}

} // namespace sylvite::sim
