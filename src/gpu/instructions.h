// The GPU instructions that passes emit as such: each one's PTX, and what it reads and writes.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// One kind of matrix product that the tensor cores have. Each instruction takes 32 bytes of k.
struct MatrixTypes {
  Type operand, sum;
  /// As PTX spells them.
  const char *operand_name, *sum_name;
  /// Whether an operand may be dense in x or y, and not in k.
  bool transposes;

  int depth() const { return 32 / operand.bytes(); }
};

/// Null if there is none.
const MatrixTypes *find_matrix_types(Type operand, Type sum);

/// An operand of wgmma, in swizzled shared memory.
struct MatrixOperand {
  Expr address;
  bool is_dense_in_k;
  int swizzle_bytes;
  /// From one panel to the next.
  int panel_bytes;
};

/// sums += a * b for 64 rows, by a warpgroup. Each thread has half as many sums as there are columns.
Stmt wgmma(const MatrixTypes &types, const std::vector<Expr> &sums, const MatrixOperand &a, const MatrixOperand &b);
/// Orders a thread's earlier use of its registers before a wgmma's.
Stmt wgmma_fence();

/// sums += a * b for 16 x 8 sums, by a warp. Each thread has four sums, four words of a and two of b.
Stmt mma(const MatrixTypes &types, const std::vector<Expr> &sums, const std::vector<Expr> &a,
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
