// What a thread keeps in registers: patches of Funcs, and windows. A window is all that a patch reads of one source.
#pragma once

#include <algorithm>

#include "autoschedule/recipes/patches/tile_shape.h"

namespace sylvite::ir {

inline const Coordinate &side_of(const FuncNode &node, const Point &box, const Expr &variable) {
  const std::vector<Expr> &variables = node.func->variables;
  return box[std::ranges::find(variables, variable) - variables.begin()];
}

/// Its own Vars.
Point own_point(const FuncNode &node);

/// Unrolls a Func that is computed over `box`, while that one's variables each take as many values as `sides` says.
void keep_in_registers(const Handle &func, const FuncNode &node, const Point &box, const ExprMap<int> &sides);

/// The windows of these reads by a Func that is computed over `box`, whose variables have `spans`. Gathers have none.
std::vector<Member> windows_of(const FuncNode &node, const Point &box, const std::vector<Read> &reads,
                               const Spans &spans);

/// The points that one thread makes at a time: `box`, while its variables each take as many values as `sides` says.
struct Patch {
  Point box;
  const ExprMap<int> &sides;
  const Spans &spans;
};

/// How many loads of each source a patch of this stage makes. Only the steps that are unrolled together share any.
std::vector<std::pair<FuncNode *, double>> loads_of(const StageNode &stage, const Patch &patch);

/// The inlined Funcs, such as boundary conditions, that so many taps read that a block had better keep them in shared
/// memory.
std::vector<Member> windows_to_stage(Draft &draft, const StageNode &stage, const Patch &patch, const TileShape &shape);
void stage_window(Draft &draft, const FuncNode &reader, const Member &window, const TileShape &shape,
                  const Term &block);

} // namespace sylvite::ir
