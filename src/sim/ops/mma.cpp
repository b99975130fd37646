// mma.sync, and ldmatrix, stmatrix and movmatrix, which move its fragments.
#include "sim/exec/memory_access.h"
#include "sim/ops/collective.h"
#include "sim/ops/fragments.h"

#include <cstring>

namespace sylvite::sim {

namespace {

/// An 8x8 matrix of 16-bit elements: a lane holds two neighbours of row lane / 4.
using Tile = std::array<std::array<uint16_t, 8>, 8>;

uint16_t &element(Tile &tile, int lane, int half, bool is_transposed) {
  const int row = lane / 4, column = lane % 4 * 2 + half;
  return is_transposed ? tile[column][row] : tile[row][column];
}

void to_register(Tile &tile, Lanes &lanes, bool is_transposed) {
  for (int lane = 0; lane < warp_size; lane++) {
    lanes[lane] = element(tile, lane, 0, is_transposed) | Value{element(tile, lane, 1, is_transposed)} << 16;
  }
}

Tile from_register(const Lanes &lanes, bool is_transposed) {
  Tile tile;
  for (int lane = 0; lane < warp_size; lane++) {
    element(tile, lane, 0, is_transposed) = static_cast<uint16_t>(lanes[lane]);
    element(tile, lane, 1, is_transposed) = static_cast<uint16_t>(lanes[lane] >> 16);
  }
  return tile;
}

/// Each row counts as accessed by the lane that gives its address.
Step move_tiles(Warp &warp, const Instruction &instruction, Mask active) {
  if (!has_whole_warp(warp, active)) {
    return Step::Retry;
  }
  const size_t count = instruction.operands.size();
  const bool loads = instruction.result_count != 0;
  const Mask addressing = all_lanes >> (warp_size - 8 * count);
  Lanes addresses{};
  for (const int lane : LanesOf(addressing)) {
    addresses[lane] = shared_address(warp, lane, instruction, 0, 16, 16);
  }
  Pointers rows;
  locate(warp, addressing, addresses, {instruction, Space::Shared, loads ? Access::Read : Access::Write, 16}, rows);
  for (size_t i = 0; i < count; i++) {
    Tile tile = loads ? Tile{} : from_register(warp.operand(instruction, i), instruction.has(Transposed));
    for (size_t row = 0; row < tile.size(); row++) {
      void *in_tile = tile[row].data(), *in_memory = rows[8 * i + row];
      std::memcpy(loads ? in_tile : in_memory, loads ? in_memory : in_tile, 16);
    }
    if (loads) {
      to_register(tile, warp.operand(instruction, i), instruction.has(Transposed));
    }
  }
  return Step::Next;
}

Step transpose_tile(Warp &warp, const Instruction &instruction, Mask active) {
  if (!has_whole_warp(warp, active)) {
    return Step::Retry;
  }
  Tile tile = from_register(warp.operand(instruction, 1), false);
  to_register(tile, warp.operand(instruction, 0), true);
  return Step::Next;
}

Handler decode_tile_move(Decoder &decoder) {
  const bool stores = decoder.opcode == "stmatrix";
  decoder.require_target(stores ? 90 : 75);
  require_aligned(decoder);
  decoder.require("m8n8");
  decoder.require("b16");
  if (decoder.opcode == "movmatrix") {
    decoder.require("trans");
    decoder.result(b32);
    decoder.source(b32);
    return transpose_tile;
  }
  decoder.take_flag("trans", Transposed);
  decoder.instruction.space = decoder.take_space();
  const size_t count = size_t{1} << decoder.require_any({"x1", "x2", "x4"});
  if (stores) {
    decoder.address(0);
  }
  if ((stores ? decoder.source_vector(b32) : decoder.result_vector(b32)) != count) {
    decoder.reject("it needs one register for each matrix");
  }
  if (!stores) {
    decoder.address(0);
  }
  return move_tiles;
}

Step multiply(Warp &warp, const Instruction &instruction, Mask active) {
  if (!has_whole_warp(warp, active)) {
    return Step::Retry;
  }
  const uint32_t m = instruction.variant >> 16, n = 8, k = instruction.variant & 0xffff;
  const size_t a = instruction.result_count;
  const size_t b = a + fragment_registers(m, k, instruction.source_type);
  const size_t c = b + fragment_registers(k, n, instruction.source_type);
  Matrix sum = read_accumulator({warp, instruction, c, instruction.type}, m, n);
  multiply_add(sum, read_a({warp, instruction, a, instruction.source_type}, m, k),
               read_b({warp, instruction, b, instruction.second_source_type}, k, n));
  write_accumulator({warp, instruction, 0, instruction.type}, sum);
  warp.block.counter.of_kernel()[SYLVITE_SIM_TENSOR_INSTRUCTIONS]++;
  return Step::Next;
}

Handler decode_matrix_multiply(Decoder &decoder) {
  Instruction &instruction = decoder.instruction;
  require_aligned(decoder);
  decoder.require("row");
  decoder.require("col");
  decoder.take_flag("satfinite", Saturate);
  const auto [m, n, k] = take_shape(decoder);
  take_matrix_types(decoder);
  const Type sum = instruction.type, input = instruction.source_type;
  if (decoder.take_type("f32 f16 s32") != sum) {
    decoder.reject("the simulator needs C and D to have one type");
  }
  const uint32_t depth_bits = k * input.bits;
  const bool is_small = m == 8 && depth_bits == 128 && input.is_integer();
  if (n != 8 || !(is_small || (m == 16 && (depth_bits == 128 || depth_bits == 256)))) {
    decoder.reject("the simulator has no such shape for these types");
  }
  decoder.require_target(is_small || (input.kind == Type::Float && k == 8) ? 75 : 80);
  instruction.variant = m << 16 | k;
  if (decoder.result_vector(b32) != fragment_registers(m, n, sum) ||
      decoder.source_vector(b32) != fragment_registers(m, k, input) ||
      decoder.source_vector(b32) != fragment_registers(k, n, input) ||
      decoder.source_vector(sum == f32 ? f32 : b32) != fragment_registers(m, n, sum)) {
    decoder.reject("a fragment has the wrong number of registers");
  }
  return multiply;
}

} // namespace

Handler decode_mma(Decoder &decoder) {
  if (decoder.opcode == "ldmatrix" || decoder.opcode == "stmatrix" || decoder.opcode == "movmatrix") {
    return decode_tile_move(decoder);
  }
  return decoder.opcode == "mma" ? decode_matrix_multiply(decoder) : nullptr;
}

} // namespace sylvite::sim
