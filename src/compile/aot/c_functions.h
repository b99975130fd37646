// Joins the variants of a pipeline into one object file, behind the C functions that its header declares.
#pragma once

#include "compile/aot/library.h"

namespace sylvite::ir {

std::string link_c_functions(const Signature &signature, const std::vector<CompiledVariant> &variants,
                             bool as_assembly);

} // namespace sylvite::ir
