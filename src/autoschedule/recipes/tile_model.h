// Ranks the ways to tile a matmul for the tensor cores, by the time of its waves of tiles and of its traffic.
#pragma once

#include <vector>

#include "tables/generations.h"

namespace sylvite::ir {

struct MatmulProblem {
  double rows, columns, depth, batch;
  int operand_bytes, result_bytes;
  /// How many sums a point has, how many products each term takes, and how many operands each side.
  int sums = 1, passes = 1, row_operands = 1, column_operands = 1;
  /// Whether the threads add each step's products to the sums, which takes twice the registers.
  bool adds_steps = false;
  /// The instruction's columns are a multiple of this, unswapped and swapped.
  int column_step = 8, swapped_column_step = 8;
  /// A tile's rows must divide this; 0 allows any.
  int row_period = 0, column_period = 0;
  bool may_swap = true, must_swap = false, may_split = true, may_store_tiles = true;
};

struct MatmulTiling {
  /// As the instruction sees them: a warpgroup takes a multiple of 64 of the rows.
  int rows, columns;
  /// Whether those rows are the problem's columns.
  bool is_swapped;
  /// How many blocks share each tile's k.
  int pieces;

  /// The rest follows from those. `slots` is 0 if the tiling does not fit the GPU.
  int warpgroups = 0, slots = 0;
  /// The shared memory that is left for the operands.
  int ring_bytes = 0;
  bool stores_tiles = false;
  /// Whether a block takes just one tile, so that its result can lie where the ring did.
  bool is_alone = false;
  double cycles = 0;
};

/// The bytes along k in one step.
inline constexpr int matmul_step_bytes = 128;

MatmulTiling completed(MatmulTiling tiling, const MatmulProblem &problem, const Generation &gpu);

/// The quickest first.
std::vector<MatmulTiling> rank_tilings(const MatmulProblem &problem, const Generation &gpu);

} // namespace sylvite::ir
