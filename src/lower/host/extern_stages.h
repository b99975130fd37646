// Funcs that a C function computes: where they go, what they need, and the call.
//
// What they need comes from a bounds query at each place in the loop nest. An inner answer is checked against the
// outer one and clamped to it, which is what bounds the storage and the inputs of the Funcs before.
#pragma once

#include "lower/module.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// Gives extern stages, and the Funcs that they are passed, storage: at the root, unless they are scheduled.
void place_extern_stages(Module &module);

bool is_passed_to_extern(const Program &program, const CallGraph &graph, int function);

/// Computes `region` of an extern stage. `storage` is that of each Function at the place of the call.
Stmt call_extern_stage(Program &program, const CallGraph &graph, int index, const Box &region,
                       const std::vector<Storage> &storage);

} // namespace sylvite::ir
