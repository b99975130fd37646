// Random numbers are hashes of the point that is being computed, so that no schedule can change them.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// Replaces each random number in a new definition by a hash of its variables.
void draw_random_numbers(Definition &definition);

/// Makes the numbers that have been drawn in `e` depend on these variables too.
Expr vary_random_numbers(const Expr &e, const std::vector<Expr> &variables);

/// Draws are numbered in the order in which the process makes them. This makes the calling thread count from `last` by
/// itself instead, or with nothing ends that. Returns what to pass to undo it.
std::optional<uint32_t> count_draws_from(std::optional<uint32_t> last);

} // namespace sylvite::ir
