// The tensor cores take no mask. So a limit on the RVar of a tile_matmul moves into its operands, which then hold zeros
// where it fails. All of them do, since zero times whatever lies past a ragged end need not be zero.
#pragma once

#include "lower/nest/nest.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// Takes the limits that its operands carry out of `definition`, the Nest's stage.
void drop_operand_masks(const Program &program, const CallGraph &graph, const Nest &nest, Stage &definition,
                        Analyzer &analyzer);

/// Adds those limits to `definition`, if it is that of such an operand, which is computed at `site`.
void add_operand_masks(const Program &program, const CallGraph &graph, int function, const Site &site,
                       Stage &definition, Analyzer &analyzer);

} // namespace sylvite::ir
