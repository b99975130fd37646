// Funcs that a C function computes: where they go, what they need, and the call.
//
// What they need comes from a bounds query at each place in the loop nest. An inner answer is clamped to the
// outer one, which is what bounds the storage and the inputs of the Funcs before.
#pragma once

#include "lower/module.h"
#include "lower/nest/site.h"

namespace sylvite::ir {

/// Gives extern stages, and the Funcs that they are passed, storage: at the root, unless they are scheduled.
void place_extern_stages(Module &module);

bool is_passed_to_extern(const Program &program, const CallGraph &graph, int function);

/// How many of an extern stage's loops the pipeline runs itself. The C function covers the rest in one call.
size_t count_loops_around_extern(const Stage &stage);

/// A Descriptor of part of an Array, or of all of an input.
Expr describe_part(const Program &program, const ArrayRef &array, const Box &region);
Expr describe_input(const Program &program, const ArrayRef &array);

/// Computes `region` of an extern stage. `storage` is that of each Function at the place of the call.
Stmt call_extern_stage(Program &program, const CallGraph &graph, int index, const Box &region,
                       const std::vector<Storage> &storage);

} // namespace sylvite::ir
