// The C function behind a script's `g = extern(f, pivot)`.
#pragma once

#include <sylvite/sylvite.h>

namespace sylvite::fuzz {

inline constexpr const char *mirror_stage_name = "mirror_stage";

/// out(x, y, z) = in(pivot - x, y, z), for any type. Fails if `in` does not cover what its bounds query asked for.
int mirror_stage(sylvite_buffer_t *in, int pivot, sylvite_buffer_t *out);

} // namespace sylvite::fuzz
