// Reads of registers that other lanes of the warp hold. Every lane must take part in a shuffle, so the shuffles are
// kept apart from the reads that want them, to be run where no lane has branched off.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

/// The thread and the register in which an element is found, for one value of what decides the element.
struct RegisterSource {
  int key, holder, number;
};

/// Gives `words` the value of one register in the lane that `lane` names, 32 bits each.
struct Shuffle {
  /// The Load of the register.
  Expr source;
  Expr lane;
  std::vector<ArrayRef> words;
};

/// A read whose element the thread decides. Keys and holders are numbers in the block, x fastest, and `thread` is the
/// reader's. Adds what must run first to `shuffles`.
Expr read_across_lanes(const ArrayRef &array, const std::vector<RegisterSource> &sources, const Expr &thread,
                       Symbols &symbols, std::vector<Shuffle> &shuffles);

/// A read whose element `key` decides at run time. Holders count from the thread numbered `first_thread`.
Expr read_by_key(const ArrayRef &array, const std::vector<RegisterSource> &sources, const Expr &key,
                 const Expr &first_thread, Symbols &symbols, std::vector<Shuffle> &shuffles);

/// Runs the shuffles, and then `body`.
Stmt after_shuffles(const std::vector<Shuffle> &shuffles, Stmt body);

} // namespace sylvite::ir
