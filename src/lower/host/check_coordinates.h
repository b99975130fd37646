// The passes take it that no coordinate overflows. These checks make that true, by working out each one's extremes in
// 64 bits before anything runs. What cannot be bounded that way, bound_indices has made wrap safely instead.
#pragma once

#include "lower/host/needed_stages.h"
#include "lower/nest/regions.h"

namespace sylvite::ir {

/// `regions` are those of the root. `needs` says for each Function when it is computed at all.
Stmt check_coordinates(const Program &program, const Regions &regions, const Needs &needs, Analyzer &analyzer);

} // namespace sylvite::ir
