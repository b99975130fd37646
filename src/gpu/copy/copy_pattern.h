// Recognizes a stage that only copies, perhaps with zeros in place of some elements.
#pragma once

#include "arith/analyzer.h"

namespace sylvite::ir {

/// A Store and the conditions around it.
struct GuardedStore {
  const Store *store = nullptr;
  Expr guard;
};

/// Has no store if `s` is anything but Ifs around one Store.
GuardedStore match_store(const Stmt &s);

/// `value` as one Load whose predicate says where it is not zero, or an undefined Expr if it is more than that.
Expr match_copy_source(const Expr &value, Analyzer &analyzer);

/// Advice that ends any complaint about a copy's alignment or density: how to move one element at a time into `target`.
/// `is_spread` tells whether the copy comes from `gpu_copy`.
std::string copy_by_elements(const Array &target, bool is_spread);

} // namespace sylvite::ir
