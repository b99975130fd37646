// The rules that a schedule must keep at the place in the loop nest where it applies.
#pragma once

#include <set>

#include "lower/module.h"
#include "lower/nest/site.h"
#include "lower/nest/stage_loops.h"

namespace sylvite::ir {

/// Loops by their Function and name.
using LoopSet = std::set<std::pair<int, std::string>>;

/// `site` is the Function's hoist level.
void check_ring(const Program &program, int index, const Site &site);

/// The store level must enclose the compute level, and the hoist level the store level, with no threads between.
void check_outer_level(const Program &program, int index, const Site *outer, const Site &site,
                       Level FunctionSchedule::*which);

/// Where the stage runs if it is computed at `site`. Throws if its GPU loops cannot be there.
Placement placement_of(const Target &target, const std::string &name, const Stage &stage, const Site &site);

/// The loops that `gpu_copy` or `tile_matmul` takes over must be the innermost, and plain.
size_t first_requested_loop(const LoopSet &used_loops, int function, const std::string &name,
                            const StageSchedule &schedule);

/// An extern stage is one call, which the lanes of a vector cannot share.
void check_extern_level(const Program &program, int index, const Site &site);

/// Refuses what only the host can do, if the stage is not there.
void check_host_directives(const Function &function, const std::string &name, const Stage &stage, Placement placement);

} // namespace sylvite::ir
