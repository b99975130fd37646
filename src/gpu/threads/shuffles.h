// Reads of registers that other lanes of the warp hold. Every lane must take part in a shuffle, so the shuffles are
// kept apart from the reads that want them, to be run where no lane has branched off.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// Gives `words` the value of one register in the lane that `lane` names, 32 bits each.
struct Shuffle {
  /// The Load of the register.
  Expr source;
  Expr lane;
  std::vector<ArrayRef> words;
  /// If so, `lane` holds the bits in which the other lane differs from the thread's own.
  bool is_relative = false;
};

/// The value of `source` in another lane of the warp. Adds what must run first to `shuffles`.
Expr shuffled(const Expr &source, const Expr &lane, Symbols &symbols, std::vector<Shuffle> &shuffles);

/// Runs the shuffles, and then `body`.
Stmt after_shuffles(const std::vector<Shuffle> &shuffles, Stmt body);

} // namespace sylvite::ir
