// The GPU instructions that passes emit as such: each one's PTX, and what it reads and writes.
#pragma once

#include "ir/stmt.h"
#include "tables/matrix_instructions.h"

namespace sylvite::ir {

/// An operand of wgmma: a tile in swizzled shared memory, or else `words`.
struct MatrixOperand {
  Expr address = {};
  bool is_dense_in_k = true;
  int swizzle_bytes = 0;
  /// From one panel to the next.
  int panel_bytes = 0;
  /// The Loads of the registers that hold it.
  std::vector<Expr> words = {};
};

/// sums += a * b for 64 rows, by a warpgroup. Each thread has half as many sums as there are columns.
Stmt wgmma(const MatrixInstruction &row, const std::vector<Expr> &sums, const MatrixOperand &a, const MatrixOperand &b,
           bool subtracts);
/// Orders a thread's earlier use of its registers before a wgmma's. It names those that were just written, so that
/// LLVM does not put off computing them until after it.
Stmt wgmma_fence(const std::vector<Expr> &written);

/// sums += a * b for 16 x 8 sums, by a warp. Each thread has four sums, four words of a and two of b.
Stmt mma(const MatrixInstruction &row, const std::vector<Expr> &sums, const std::vector<Expr> &a,
         const std::vector<Expr> &b);
/// Loads an 8 x 16-byte matrix into each word. Lane l of the warp gives the Address of row l % 8 of matrix l / 8.
Stmt load_matrices(const std::vector<Expr> &words, const Expr &row, bool transposes);

/// A TMA copy between the shared tile at `tile` and `map`, which describes the Array at the Address `tensor`.
/// A load stays a mark until it has an mbarrier.
Stmt tile_load(const Expr &tile, const Expr &tensor, const Expr &map, const std::vector<Expr> &coordinates);
Stmt with_mbarrier(const Instruction &load, const Expr &mbarrier, bool names_own_block);
Stmt tile_store(const Expr &tile, const Expr &tensor, const Expr &map, const std::vector<Expr> &coordinates);

/// Marks for the life of a tile that TMA loads: loads of this many bytes begin, have landed, and have been read. All
/// the threads that share the tile run each, and `is_issuer` picks the one that starts the loads.
Stmt begin_fill(const Expr &tile, int bytes, const Expr &is_issuer);
Stmt await_fill(const Expr &tile);
Stmt release_slot(const Expr &tile);

/// Marks where a persistent block takes its next tile, whose number the register `result` gets. All threads run it.
struct TileClaim {
  Expr result;
  /// The Address of how many tiles have been claimed, beyond the first of each block.
  Expr counter;
  /// How many tiles the block has had, and how many there are.
  Expr turn, tiles;
};
Stmt claim_tile(const TileClaim &claim);
std::optional<TileClaim> as_claim(const Stmt &s);
/// Adds 1 to a word of global memory, and gives the register `result` what it held.
Stmt count_up(const Expr &result, const Expr &word);
/// Ends the innermost loop if the condition holds.
Stmt leave_loop(const Expr &condition);

Stmt mbarrier_init(const Expr &mbarrier, int arrivals);
Stmt mbarrier_arrive(const Expr &mbarrier);
Stmt mbarrier_arrive_expecting(const Expr &mbarrier, const Expr &bytes);
/// Waits for the end of the phase with this parity.
Stmt mbarrier_wait(const Expr &mbarrier, const Expr &parity);

/// Orders the thread's accesses to shared or to global memory before those of TMA and wgmma.
Stmt proxy_fence(MemoryType memory);
/// The registers that such a fence names are only held in place, so it waits for no product.
bool is_wgmma_fence(const Stmt &s);
Stmt warp_barrier();
/// Hands registers from one warpgroup to the others.
Stmt set_register_count(int count, bool grows);

} // namespace sylvite::ir
