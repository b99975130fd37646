#include "gpu/threads/grid_pieces.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace sylvite::ir {

namespace {

/// Enough to fill a large GPU with threads that keep a few KB each.
constexpr int64_t piece_bytes = int64_t{1} << 30;

} // namespace

GridPieces::GridPieces(const std::array<Launch::Axis, 3> &grid, Symbols &symbols) : grid_(grid) {
  for (size_t axis = 0; axis < 3; axis++) {
    const std::string &name = grid[axis].variable->entity->name;
    places_[axis].variable = symbols.variable(name + ".place");
    places_[axis].extent = is_constant(grid[axis].extent, 1) ? 1 : symbols.variable(name + ".per_piece");
    pieces_[axis] = symbols.variable(name + ".piece");
  }
}

Stmt GridPieces::launch_each(Launch launch) const {
  ExprMap<Expr> blocks;
  for (size_t axis = 0; axis < 3; axis++) {
    const auto &[place, size] = places_[axis];
    blocks[grid_[axis].variable] = pieces_[axis] * size + place;
    launch.blocks[axis] = {place, min(size, grid_[axis].extent - pieces_[axis] * size)};
  }
  launch.body = substitute(launch.body, blocks);
  Stmt result = std::move(launch);
  for (size_t axis = 0; axis < 3; axis++) {
    result = For{pieces_[axis], (grid_[axis].extent - 1) / places_[axis].extent + 1, LoopKind::Serial, result,
                 Partition::Never};
  }
  return result;
}

Stmt GridPieces::with_sizes(Stmt s, const Expr &block_bytes) const {
  Expr room =
      cast(Int(32), clamp(constant(Int(64), piece_bytes) / max(block_bytes, 1), 1, constant(Int(64), piece_bytes)));
  std::array<Expr, 3> sizes;
  for (size_t axis = 0; axis < 3; axis++) {
    sizes[axis] = max(min(grid_[axis].extent, room), 1);
    room = room / places_[axis].extent;
  }
  for (size_t axis = 3; axis-- > 0;) {
    s = places_[axis].extent.op() == Op::Variable ? Let{places_[axis].extent, sizes[axis], s} : s;
  }
  return s;
}

} // namespace sylvite::ir
