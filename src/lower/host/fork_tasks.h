// `async` and `ring_buffer` on the host. A task runs beside the stages around it that it is independent of, and with a
// ring or a sliding window, beside its readers' previous iteration. Both are parallel loops over tasks that never wait
// for each other, so they cannot deadlock with any number of threads. It needs the layouts from `size_storage`.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void fork_tasks(Module &module);

} // namespace sylvite::ir
