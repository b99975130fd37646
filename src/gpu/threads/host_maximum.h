// A launch needs one block size and one amount of shared memory, though each block may want its own. Where intervals
// would overestimate, the host finds the true maximum by running the kernel's loops without their bodies.
#pragma once

#include <span>

#include "ir/stmt.h"

namespace sylvite::ir {

class HostMaximum {
public:
  explicit HostMaximum(Symbols &symbols) : symbols_(symbols) {}

  /// The greatest `given`, or 0 if that is greater, over the For and Let statements in `enclosing`, which lists them
  /// from the outermost in. The result is for use inside `wrap`.
  Expr over(const Expr &given, std::span<const Stmt> enclosing);

  /// Puts the searches before `launch`.
  Stmt wrap(Stmt launch) const;

private:
  struct Search {
    Expr result, best;
    Stmt loops;
  };
  Symbols &symbols_;
  std::vector<Search> searches_;
};

} // namespace sylvite::ir
