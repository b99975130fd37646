// One recipe for each kind of kernel. Each returns false if the head is not of its kind, and may leave the draft in any
// state. They are listed in the order in which they are tried.
#pragma once

#include "autoschedule/recipes/draft.h"

namespace sylvite::ir {

// On the GPU.

/// A product whose factor comes from another, perhaps through a softmax.
bool fuse_attention(Draft &draft);
bool fuse_attention_in_threads(Draft &draft);
bool multiply_on_tensor_cores(Draft &draft);
bool multiply_on_cuda_cores(Draft &draft);
/// Rows whose columns some other Func sums.
bool sum_columns_in_strips(Draft &draft);
/// Reductions over one domain that read each other, as a variance reads a mean, where no one kernel can take whole
/// rows.
bool split_dependent_reductions(Draft &draft);
/// Reductions along rows, with what uses their results.
bool reduce_rows(Draft &draft);
/// The same down columns.
bool walk_columns(Draft &draft);
bool scan_in_one_pass(Draft &draft);
/// A reduction with too few points to fill the GPU.
bool split_reduction(Draft &draft);
bool count_in_shared_memory(Draft &draft);
/// Pointwise Funcs, stencils and short reductions.
bool tile_with_producers(Draft &draft);
/// Takes any Func.
bool launch_each_stage(Draft &draft);

// On the host.

bool split_reduction_on_host(Draft &draft);
/// A scan down columns.
bool scan_on_host(Draft &draft);
bool tile_on_host(Draft &draft);
/// Takes any Func.
bool run_each_stage_on_host(Draft &draft);

} // namespace sylvite::ir
