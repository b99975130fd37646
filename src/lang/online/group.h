// A leader and its followers, once their terms are measured from a centre: the hidden Funcs that they need, and the
// repairs. `online` makes a group, and `rfactor` makes two from one.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// Null if the leader has no follower with this role.
FuncContents *follower_of(const FuncContents &leader, Following role);
/// The update that `online` was called on; null if the Func has none.
Definition *online_update(FuncContents &func);
/// The followers that are reductions, and then the leader, each with its update.
std::vector<std::pair<FuncContents *, Definition *>> reductions_of(FuncContents &leader);

void add_follower(FuncContents &leader, const FuncContents &follower, Following role);
/// Adds an update at the Func's own Vars, over these RVars.
Definition &add_update(FuncContents &func, std::vector<Expr> values, const std::vector<ReductionVariable> &rvars,
                       const Expr &predicate);

/// One element of a Func at its own Vars, as `caller` may store it.
inline Expr at_own_point(const FuncContents *caller, const FuncContents &func, size_t element = 0) {
  return call_func(caller, func, func.variables, element);
}

struct Centre {
  /// The count is undefined unless the centre is a mean.
  Expr value, count;
};
/// Where a group's terms are measured from, if `read` gives the value of each of its followers.
Centre centre_of(const FuncContents &leader, Callback<Expr(const FuncContents &)> read);

/// Gives the group its centre, if it has a peak or a mean, and each sum its repair. The sums read the centre where they
/// have `centre_placeholder`.
void add_centre(FuncContents &leader);
/// Has one Func compute the exponentials that would otherwise be computed several times.
void add_weights(FuncContents &leader);
/// Undoes both.
void remove_centre(FuncContents &leader);

/// Gives the followers of `func` wrappers that run in the loops of `wrapper`, which is its own.
void wrap_followers(const FuncContents &func, FuncContents &wrapper);

} // namespace sylvite::ir
