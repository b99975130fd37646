// Recognises the updates whose iterations can be regrouped, or reordered, without changing the result.
#pragma once

#include <functional>

#include "lang/func_contents.h"

namespace sylvite::ir {

/// An update that folds a value into one point. Run alone from `identities`, each group of iterations gives a partial
/// result, and `combine` folds that into the total.
struct Fold {
  std::vector<Expr> identities;
  std::function<std::vector<Expr>(const std::vector<Expr> &total, const std::vector<Expr> &partial)> combine;
  bool is_commutative = true;
  /// False if combining the identities could change the total, so that a group with no iterations must be left out.
  bool identities_are_neutral = true;
};

/// Empty unless the update is proved associative. Float rounding aside, the proof is exact: ties count.
std::optional<Fold> find_fold(const FuncContents &func, const Definition &definition);

} // namespace sylvite::ir
