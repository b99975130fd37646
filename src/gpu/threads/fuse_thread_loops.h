// Turns each nest of block loops into a Launch, whose one body every thread runs. Each stage is guarded to the threads
// that its loops ask for, and a barrier goes between any two stages: later passes remove those that order nothing.
// Storage that belongs to one block or thread, but lives in memory that all can reach, gets a copy for each.
#pragma once

#include "lower/module.h"

namespace sylvite::ir {

void fuse_thread_loops(Module &module);

} // namespace sylvite::ir
