// Which outputs the caller must fill before a call.
#pragma once

#include "lang/program/program.h"

namespace sylvite::ir {

/// For each output, whether `undef` may reach its first definition, so that old contents are read or kept.
std::vector<bool> in_place_outputs(const Program &program);

} // namespace sylvite::ir
