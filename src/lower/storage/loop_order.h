// What a schedule shows about when, and how often, points are computed. Running in place rests on these.
#pragma once

#include "ir/support.h"
#include "lang/program/program.h"

namespace sylvite::ir {

/// Whether the stage, or a specialization that can run, passes the test.
bool any_version(const Stage &stage, Callback<bool(const Stage &)> test);

bool has_blocks(const Stage &stage);
bool may_repeat_points(const Stage &stage);
/// Whether a split of a tile leaves a tail, which a kernel's producers cover though it lies in the next tile.
bool has_inner_tails(const Stage &stage);
/// Whether the points of one iteration of a loop fill a box, so that no other iteration has a point in it.
bool iterations_fill_boxes(const Stage &stage, const std::string &loop);

/// Whether the Function is complete before the first store to the pipeline's only output.
bool is_over_before_output(const Program &program, size_t index);

} // namespace sylvite::ir
