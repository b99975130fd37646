// An output can overwrite an input of which it reads whole rows, as a norm does, if each iteration of its outer loops
// has rows of its own, and is done with them before it stores. In a kernel, order_in_place_reads sees to the last part.
#pragma once

#include "lang/program/program.h"

namespace sylvite::ir {

/// The output that may so overwrite the input, and for which something reads along a row; else null.
const Function *overwriter_of_rows(const Program &program, const Array &input);

} // namespace sylvite::ir
