// Threads that keep Funcs of their own in global memory need room for a whole launch. So that this does not grow with
// the output, such a kernel's grid is launched a piece at a time, and the pieces take turns at the same room.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

class GridPieces {
public:
  GridPieces(const std::array<Launch::Axis, 3> &grid, Symbols &symbols);

  /// A block's place in its piece, and the size of a whole piece.
  const std::array<Launch::Axis, 3> &places() const { return places_; }
  /// The loops that launch each piece.
  Stmt launch_each(Launch launch) const;
  /// Defines the size of a piece around `s`. `block_bytes` is the room that one block needs, as an int64.
  Stmt with_sizes(Stmt s, const Expr &block_bytes) const;

private:
  std::array<Launch::Axis, 3> grid_, places_;
  std::array<Expr, 3> pieces_;
};

} // namespace sylvite::ir
