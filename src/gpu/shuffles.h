// Reads of registers that other lanes of the warp hold. Every lane must take part in a shuffle, so the shuffles are
// kept apart from the reads that want them, to be run where no lane has branched off.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// Where one thread finds the element that it reads. Threads are numbered through the block, x fastest.
struct RegisterSource {
  int reader, holder, number;
};

/// Gives `words` the value of one register in the lane that `lane` names, 32 bits each.
struct Shuffle {
  /// The Load of the register.
  Expr source;
  Expr lane;
  std::vector<ArrayRef> words;
};

/// The value that each reader gets from its source. `thread` is a thread's own number. Adds what must run first.
Expr read_across_lanes(const ArrayRef &array, const std::vector<RegisterSource> &sources, const Expr &thread,
                       Symbols &symbols, std::vector<Shuffle> &shuffles);

/// Runs the shuffles, and then `body`.
Stmt after_shuffles(const std::vector<Shuffle> &shuffles, Stmt body);

} // namespace sylvite::ir
