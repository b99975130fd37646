// The hash under the equality of expressions: XXH3, of 128 bits.
#pragma once

#include <span>

#include "ir/expr.h"

namespace sylvite::ir {

/// Of a node's own fields and its operands' fingerprints.
Fingerprint fingerprint_of(Op op, Type type, bool strict, uint64_t payload, const Entity *entity,
                           std::span<const Expr> operands);

Fingerprint fingerprint_of(const std::string &text);

} // namespace sylvite::ir
