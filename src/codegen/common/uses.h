// What a statement takes from outside itself. Kernels and parallel loops get their parameters from this, and the host
// learns from it which side must hold each Array.
#pragma once

#include "ir/stmt.h"

namespace sylvite::ir {

struct ArrayUse {
  struct Side {
    bool reads = false, writes = false;
    bool any() const { return reads || writes; }
  };
  ArrayRef array;
  /// Outside kernels, and inside them.
  Side host, device;
};

/// Everything is in order of first appearance.
struct Uses {
  /// Free variables, and Builtins.
  std::vector<Expr> values;
  /// The Arrays that come from outside, and those that the statement allocates.
  std::vector<ArrayUse> arrays, local_arrays;
};

Uses find_uses(const Stmt &s);

/// Of the kernel alone: without its extents and checks, which the host evaluates.
Uses find_kernel_uses(const Launch &launch);

/// Of a Launch's checks, in which an Address is a use on the device.
Uses find_check_uses(const Stmt &checks);

} // namespace sylvite::ir
