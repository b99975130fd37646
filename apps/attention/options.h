// The flags that describe a Problem.
#pragma once

#include "attention/problem.h"
#include "support/flags.h"

namespace sylvite::apps::attention {

void add_problem_flags(Flags &flags, Problem &problem);
// Throws UsageError for flags that do not go together.
void check_problem(const Problem &problem);

} // namespace sylvite::apps::attention
