// Recognises the updates whose iterations can be regrouped, or reordered, without changing the result.
#pragma once

#include <functional>

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// A choice between the old key and a new one, as in argmin.
struct Contest {
  /// The value of the `vacancy` element until some point has been taken.
  static constexpr int vacant = INT32_MIN;

  size_t key = 0;
  Expr challenger;
  bool least_wins = false;
  bool challenger_wins_ties = false;
  /// Whether a NaN beats every number. Otherwise it neither wins nor is beaten.
  bool nan_wins = false;
  /// The element that says whether the place is still vacant, in which case any challenger wins.
  std::optional<size_t> vacancy = std::nullopt;

  bool operator==(const Contest &) const = default;

  /// Whether one key is better than another, and not only equal to it.
  Expr is_better(const Expr &candidate, const Expr &held) const;
  /// `holder` is the whole tuple.
  Expr is_won_by(const Expr &candidate, const std::vector<Expr> &holder) const;
};

/// An update that folds a value into one point. Run alone from `identities`, each group of iterations gives a partial
/// result, and `combine` folds that into the total.
struct Fold {
  std::vector<Expr> identities;
  std::function<std::vector<Expr>(const std::vector<Expr> &total, const std::vector<Expr> &partial)> combine;
  bool is_commutative = true;
  /// False if combining the identities could change the total, so that a group with no iterations must be left out.
  bool identities_are_neutral = true;
  /// Set if one contest decides every element.
  std::optional<Contest> contest;
};

/// Empty unless the update is proved associative. Float rounding aside, the proof is exact: ties count.
std::optional<Fold> find_fold(const FuncContents &func, const Definition &definition);

} // namespace sylvite::ir
