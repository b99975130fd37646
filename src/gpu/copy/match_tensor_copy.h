// Checks that the loops given to `gpu_copy(CopyEngine::TMA)` are a copy that TMA can do, or says why they are not.
#pragma once

#include "gpu/threads/call_checks.h"

namespace sylvite::ir {

struct TensorCopy {
  /// One instruction's worth.
  struct Piece {
    /// Its Address in shared memory, and its corner in the tensor map.
    Expr tile;
    std::vector<Expr> coordinates;
  };
  /// Without its variable. `is_written` tells a store from a load.
  TensorMap map;
  std::vector<Piece> pieces;
  /// Of them all.
  int bytes = 0;
  /// Whether a store happens at all.
  Expr condition;
};

TensorCopy match_tensor_copy(const Produce &request, const Layouts &layouts, CallChecks &checks, Analyzer &analyzer);

} // namespace sylvite::ir
