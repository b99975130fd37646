// A stage with no thread loops that touches a distributed Array takes on its Distribution, and passes that on to the
// other Register Arrays that it touches. So a softmax of a matmul's sums stays in the registers that hold them.
#pragma once

#include <map>

#include "gpu/layout/distribution.h"

namespace sylvite::ir {

/// By the Array's id.
using Distributions = std::map<uint64_t, std::shared_ptr<const Distribution>>;

/// `stated` are settled. Each of `wanted` applies unless a stage passes another on to that Array.
Stmt inherit_distributions(const Stmt &s, Distributions stated, const Distributions &wanted, Symbols &symbols);

} // namespace sylvite::ir
