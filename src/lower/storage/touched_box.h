// The coordinates of one Array that one statement touches.
#pragma once

#include "arith/analyzer.h"

namespace sylvite::ir {

/// In terms of the variables that are bound outside `s`. Empty if there is no access, or no bound.
std::optional<Box> touched_box(const Stmt &s, const Array &array, Analyzer &analyzer);

} // namespace sylvite::ir
