// Simplifies every expression of a statement with what its place tells about the variables. Removes branches that are
// never taken, loops that run at most once, and Lets and Allocates that nothing uses, and inlines trivial Lets.
// GPU block and thread loops, and Produce marks, are kept even when they are trivial.
#pragma once

#include "arith/analyzer.h"

namespace sylvite::ir {

Stmt simplify(const Stmt &s, Analyzer &analyzer);
Stmt simplify(const Stmt &s);

} // namespace sylvite::ir
