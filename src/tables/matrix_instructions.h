// The products that the tensor cores have. Each computes sums(x, y) += a(k, y) * b(k, x). A new one is a new row.
#pragma once

#include <array>

#include "sylvite/type.h"
#include "tables/generations.h"

namespace sylvite::ir {

/// How a warpgroup's registers hold a tile of 64 rows: the digits of a column and of a row, as in
/// gpu/layout/distribution.h.
struct Fragment {
  struct Digit {
    bool is_of_row;
    /// The last digit has no limit, and so a radix of 0. A unit of 0 means registers.
    int stride, radix, unit;
  };
  static constexpr int rows = 64;

  /// The digits of registers come in the order in which an instruction lists those, the fastest first.
  std::array<Digit, 6> digits;

  /// Four lanes share a row, and each holds `run` adjacent columns of it at a time.
  static constexpr Fragment in_quads(int run) {
    return {{{{false, run, 4, 1},
              {true, 1, 8, 4},
              {true, 16, 4, 32},
              {false, 1, run, 0},
              {true, 8, 2, 0},
              {false, 4 * run, 0, 0}}}};
  }
};

struct MatrixInstruction {
  /// WarpgroupMatmul is `wgmma`, which reads b, and may read a, from shared memory. WarpMatmul is `mma.sync`, of which
  /// each warp runs one for every 16 x 8 sums, on operands in registers.
  Generation::Feature kind;
  Type a, b, sum;
  /// As PTX spells the types.
  const char *a_name, *b_name, *sum_name;
  /// Along k.
  int depth;
  /// The columns of a tile are a multiple of this.
  int column_step;
  /// Whether an operand in shared memory may be dense in x or y, and not in k.
  bool transposes;
  /// Whether it can subtract the product.
  bool negates;
  Fragment sums, a_in_registers;
  /// Whether it keeps too few bits of its sums for a long k, so that each tile's are added to the total separately.
  bool has_short_sums = false;
};

/// The quickest first.
inline std::span<const MatrixInstruction> matrix_instructions() {
  constexpr Generation::Feature wgmma = Generation::WarpgroupMatmul, mma = Generation::WarpMatmul;
  constexpr Fragment ones = Fragment::in_quads(1), pairs = Fragment::in_quads(2), fours = Fragment::in_quads(4);
  constexpr Type f16 = Float(16), bf16 = BFloat(16), f32 = Float(32), s8 = Int(8), u8 = UInt(8), s32 = Int(32);
  constexpr Type e4m3 = Float8E4M3(), e5m2 = Float8E5M2();
  static constexpr MatrixInstruction rows[] = {
      {wgmma, f16, f16, f32, "f16", "f16", "f32", 16, 8, true, true, pairs, pairs},
      {wgmma, bf16, bf16, f32, "bf16", "bf16", "f32", 16, 8, true, true, pairs, pairs},
      {wgmma, f32, f32, f32, "tf32", "tf32", "f32", 8, 8, false, true, pairs, ones},
      {wgmma, s8, s8, s32, "s8", "s8", "s32", 32, 16, false, false, pairs, fours},
      {wgmma, u8, u8, s32, "u8", "u8", "s32", 32, 16, false, false, pairs, fours},
      {wgmma, e4m3, e4m3, f32, "e4m3", "e4m3", "f32", 32, 8, false, true, pairs, fours, true},
      {wgmma, e4m3, e5m2, f32, "e4m3", "e5m2", "f32", 32, 8, false, true, pairs, fours, true},
      {wgmma, e5m2, e4m3, f32, "e5m2", "e4m3", "f32", 32, 8, false, true, pairs, fours, true},
      {wgmma, e5m2, e5m2, f32, "e5m2", "e5m2", "f32", 32, 8, false, true, pairs, fours, true},
      // wgmma mixes int8 with uint8 only from PTX 8.4, which the oldest driver cannot read.
      {mma, f16, f16, f32, "f16", "f16", "f32", 16, 8, true, false, pairs, pairs},
      {mma, bf16, bf16, f32, "bf16", "bf16", "f32", 16, 8, true, false, pairs, pairs},
      {mma, f32, f32, f32, "tf32", "tf32", "f32", 8, 8, false, false, pairs, ones},
      {mma, s8, s8, s32, "s8", "s8", "s32", 32, 16, false, false, pairs, fours},
      {mma, u8, u8, s32, "u8", "u8", "s32", 32, 16, false, false, pairs, fours},
      {mma, s8, u8, s32, "s8", "u8", "s32", 32, 16, false, false, pairs, fours},
      {mma, u8, s8, s32, "u8", "s8", "s32", 32, 16, false, false, pairs, fours},
  };
  return rows;
}

/// Null if the generation has none for these types.
inline const MatrixInstruction *find_matrix_instruction(const Generation &gpu, Type a, Type b, Type sum) {
  const auto found = std::ranges::find_if(matrix_instructions(), [&](const MatrixInstruction &row) {
    return gpu.has(row.kind) && row.a == a && row.b == b && row.sum == sum;
  });
  return found != matrix_instructions().end() ? &*found : nullptr;
}

} // namespace sylvite::ir
