// Makes a pipeline that was written for one item compute a batch of them.
#pragma once

#include "sylvite/func.h"

namespace sylvite::python {

/// Gives each Func of `batched`, which may be an ImageParam's, that many more dimensions after its own. Every Func that
/// reads one, or that draws random numbers, gains them too. All are changed in place, and keep their schedules.
void add_batch_dimensions(const std::vector<Func> &outputs, const std::vector<std::pair<Func, int>> &batched);

} // namespace sylvite::python
