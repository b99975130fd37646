// Random numbers are hashes of the point that is being computed, so that no schedule can change them.
#pragma once

#include "lang/schedule/func_contents.h"

namespace sylvite::ir {

/// Replaces each random number in a new definition by a hash of its variables.
void draw_random_numbers(Definition &definition);

} // namespace sylvite::ir
