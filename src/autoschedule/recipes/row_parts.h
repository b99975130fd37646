// What the recipes that give a row to a block have in common.
#pragma once

#include "autoschedule/recipes/gpu_loops.h"

namespace sylvite::ir {

/// A shorter reduction is left to one thread.
inline constexpr double shortest_row = 32;
/// One block is through this many iterations before a second kernel could start.
inline constexpr double quick_row = 32768;

/// A head whose first Vars make up a row, with the producers that are computed for one row at a time.
class RowGroup {
public:
  /// A row also takes in `period` neighbouring values of the next Var, as a group of channels or a block of weights
  /// does.
  RowGroup(const Draft &draft, size_t inner_count, int period = 1);

  /// Returns false if the head has updates of another kind.
  bool grow();

  /// The Vars that number the rows, and how many rows there are.
  std::vector<Expr> outer;
  double count = 1;
  int period;
  Group group;
  /// The members that fold a row into one value. The others are inlined.
  std::vector<FuncNode *> reductions;

private:
  bool is_one_for_each_row(const Member &member) const;
  bool takes(const Member &member);

  const Machine &machine_;
};

/// Gives each point of the `outer` Vars `threads` threads, which share the `inner` ones. Returns the loop over rows.
Term take_rows(const Handle &stage, const Terms &inner, const Terms &outer, const TreeShape &shape);

/// The kernel of `head`, in which `total`, which has the definitions of `reduction`, adds up what rfactor has left it.
void combine_pieces(Draft &draft, const FuncNode &head, const FuncNode &reduction, const Handle &total,
                    const Term &r_piece, int pieces, bool has_dense_columns);

} // namespace sylvite::ir
